import { resource, type Metadata, type NamespacedRef } from '../kube/objects.ts';

export interface VolumeOperationSpec {
  workload: string;
  requestedBy: { source: string; volumeSize?: string; user?: string };
  pod?: { name: string; uid: string; wasUp: boolean; readyTimeout: string };
  claims: { name: string; uid: string; from: string; size: string; failures?: number }[];
  steps: string[];
  leases?: { name: string; owner?: { apiVersion: string; kind: string; name: string; uid: string } }[];
  leftOut?: string[];
  attempt?: number;
}

export interface VolumeOperationStatus {
  phase?: 'Running' | 'Succeeded' | 'Failed' | 'Cancelled';
  step?: string;
  reason?: string;
  message?: string;
  podVersion?: string;
  held?: boolean;
  startTime?: string;
  evictionTime?: string;
  growthTime?: string;
  completionTime?: string;
  retryTime?: string;
  downtime?: string;
}

export interface VolumeOperation {
  metadata: Metadata & NamespacedRef;
  spec: VolumeOperationSpec;
  status?: VolumeOperationStatus;
}

export const OPERATIONS = resource<VolumeOperation>('csi-expander.dev/v1alpha1', 'VolumeOperation', 'volumeoperations');
