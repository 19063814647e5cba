// Plain VolumeSizes and storage, for the report's tables.
import { claimOf } from './sets.ts';

/** VolumeSize shop/db with `auto`, at rest, for StatefulSet db. `usage` is its `status.auto`. */
export function automatic({ name = 'db', labels, auto = {}, spec = {}, usage = {}, ready = ['True', 'Grown'] } = {}) {
  const [status, reason] = ready;
  return {
    metadata: { namespace: 'shop', name, generation: 1, labels },
    spec: {
      target: { kind: 'StatefulSet', name: 'db' },
      auto: { limit: '10Gi', threshold: '80%', step: '25%', ...auto },
      ...spec,
    },
    status: {
      conditions: [{ type: 'Ready', status, reason, message: 'Of the rollout.', observedGeneration: 1 }],
      auto: { reason: 'BelowThreshold', message: 'Of usage.', ...usage },
    },
  };
}

/** A claim of 1Gi, with the volume, class and plugin that an administrator would see. */
export function stored({ expands = true, expansion = {}, driver = 'd', annotations, holds = false } = {}) {
  const claim = claimOf('data-db-0', '1Gi');
  Object.assign(claim.spec, { storageClassName: 'fast' });
  const volume = {
    metadata: { name: 'pv' },
    spec: { claimRef: claim.metadata, capacity: { storage: '1Gi' }, csi: { driver, volumeHandle: 'h' } },
  };
  const storage = {
    volumes: new Map([['pv', volume]]),
    classes: new Map([['fast', { metadata: { name: 'fast', annotations }, allowVolumeExpansion: expands }]]),
    plugins: new Map([['d', { spec: { expansion: { mode: 'Online', ...expansion } } }]]),
    namespaces: new Map([['shop', { metadata: { labels: holds ? { 'csi-expander.dev/hold': 'enabled' } : {} } }]]),
  };
  return { claim, storage };
}
