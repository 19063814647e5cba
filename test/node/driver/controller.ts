import { statSync, truncateSync } from 'node:fs';
import { status } from '@grpc/grpc-js';
import { diskFile, inUse, record } from './disks.ts';
import { serve } from './serve.ts';

interface ExpandRequest {
  volumeId: string;
  capacityRange: { requiredBytes: number };
}

export function serveController(name: string, ready: boolean): void {
  serve('/csi/csi.sock', 'csi.proto', {
    'csi.v1.Identity': {
      GetPluginInfo: () => ({ name, vendorVersion: 'test' }),
      GetPluginCapabilities: () => ({
        capabilities: [{ service: { type: 'CONTROLLER_SERVICE' } }, { volumeExpansion: { type: 'OFFLINE' } }],
      }),
      Probe: () => ({ ready: { value: ready } }),
    },
    'csi.v1.Controller': {
      ControllerGetCapabilities: () => ({ capabilities: [{ rpc: { type: 'EXPAND_VOLUME' } }] }),
      ControllerExpandVolume: expand,
    },
  });
}

// The tests read the lines that this prints.
function expand({ volumeId, capacityRange }: ExpandRequest): object {
  record(volumeId, 'called');
  const capacityBytes = Math.max(capacityRange.requiredBytes, statSync(diskFile(volumeId)).size);
  const answer = { capacityBytes, nodeExpansionRequired: true };
  // The specification has a repeated call succeed, whoever has the volume by then.
  if (capacityBytes === statSync(diskFile(volumeId)).size) return answer;
  if (inUse(volumeId)) {
    console.log(`refused ${volumeId}`);
    throw Object.assign(new Error(`disk ${volumeId} is in use`), { code: status.FAILED_PRECONDITION });
  }
  truncateSync(diskFile(volumeId), capacityBytes);
  console.log(`grew ${volumeId}`);
  return answer;
}
