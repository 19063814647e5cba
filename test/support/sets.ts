// Plain StatefulSets and their claims, for the tables.

export const WISH = 'csi-expander.dev/wanted-size';
export const EDIT = 'csi-expander.dev/edit';
export const OPERATOR = { ownerReferences: [{ kind: 'Cluster', name: 'pg', uid: 'pg', controller: true }] };

/** The record of an edit by Helm. */
export const editTo = (size: string, fields = {}) => ({
  declarative: true,
  manager: 'helm',
  size,
  time: '2030-01-01T00:00:00.000Z',
  ...fields,
});

/** StatefulSet shop/db with two replicas, at rest. `sizes` and `wishes` are by template. */
export function statefulSet({ sizes = { data: '1Gi' }, wishes, edits, metadata = {}, spec = {}, status = {} } = {}) {
  const annotations = wishes && { [WISH]: typeof wishes === 'string' ? wishes : JSON.stringify(wishes) };
  const more = { ...(edits && { [EDIT]: JSON.stringify(edits) }), ...metadata.annotations };
  return {
    metadata: {
      namespace: 'shop',
      name: 'db',
      uid: 'set',
      generation: 1,
      ...metadata,
      annotations: edits ? { ...annotations, ...more } : (metadata.annotations ?? annotations),
    },
    spec: {
      replicas: 2,
      template: { spec: {} },
      volumeClaimTemplates: Object.entries(sizes).map(([name, storage]) => ({
        metadata: { name },
        spec: { resources: { requests: { storage } } },
      })),
      ...spec,
    },
    status: {
      observedGeneration: 1,
      replicas: 2,
      updatedReplicas: 2,
      currentRevision: 'a',
      updateRevision: 'a',
      ...status,
    },
  };
}

/** A bound claim. `sizes` is "request/capacity", or one size for both. */
export function claimOf(name: string, sizes: string, annotations?: object) {
  const [request, capacity = request] = sizes.split('/');
  return {
    metadata: { namespace: 'shop', name, uid: name, annotations },
    spec: { volumeName: 'pv', resources: { requests: { storage: request } } },
    status: { phase: 'Bound', capacity: { storage: capacity } },
  };
}

export const replicasOf = (...sizes: string[]) => sizes.map((each, ordinal) => claimOf(`data-db-${ordinal}`, each));
