import type { V1CSIDriver, V1Node } from '@kubernetes/client-node';
import type { Cluster } from '../../lib/kube/cluster.ts';
import type { Claim, PersistentVolume, Pod, StorageClass, Stored, VolumeAttachment } from '../../lib/kube/objects.ts';
import type { Volumes } from '../volumes.ts';
import type { Informer } from './informer.ts';

export const NODE_NAME = 'node-1';

/** A pod that is LongUnready has been so for ten minutes. One that is Initializing runs its first init container. */
export type PodState = 'Ready' | 'Initializing' | 'Unready' | 'LongUnready' | 'CrashLooping' | 'Succeeded';

/** How one namespace's pods and volumes behave. Each is asked again several times a second. */
export interface Behavior {
  /** Of a pod whose volumes are mounted. By default it is Ready. */
  state?: (pod: Pod, claims: Claim[]) => PodState;
  /** False keeps a deleted pod terminating. */
  stops?: (pod: Pod) => boolean;
  /** False keeps a volume attached that no pod needs. */
  detaches?: (claimName: string) => boolean;
  /** A file system grows only when its volume is mounted anew. */
  growsAtMountOnly?: boolean;
}

/** What the played kubelet, provisioner and attacher share. */
export interface NodeContext {
  cluster: Cluster;
  pods: Informer<Pod>;
  claims: Informer<Claim>;
  volumes: Informer<PersistentVolume>;
  attachments: Informer<VolumeAttachment>;
  classes: Informer<StorageClass>;
  nodes: Informer<Stored<V1Node>>;
  csiDrivers: Informer<Stored<V1CSIDriver>>;
  /** By the name of its driver. */
  storage: Map<string, Volumes>;
  behaviorIn(namespace: string | undefined): Behavior;
  /** Starts `work`, unless some is under way for that object. After a failure, the next sync tries again. */
  act(object: { metadata: { uid: string } }, work: () => Promise<unknown>): void;
}
