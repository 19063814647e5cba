import { NAME, object, STRING, STRING_MAP } from '../http/schema.ts';

const QUANTITIES = { type: 'object', additionalProperties: { type: 'string', maxLength: 1024 } };

/** The parts of a claim that the rules read, for claims that arrive in a request and not from the API server. */
export const CLAIM_SCHEMA = object(
  {
    metadata: object(
      {
        name: NAME,
        namespace: NAME,
        uid: STRING,
        deletionTimestamp: STRING,
        annotations: STRING_MAP,
        ownerReferences: { type: 'array', items: object({ kind: STRING, uid: STRING }, ['uid']) },
      },
      ['name'],
    ),
    spec: object(
      {
        volumeName: STRING,
        storageClassName: STRING,
        volumeAttributesClassName: STRING,
        resources: object({ requests: { ...QUANTITIES, required: ['storage'] } }, ['requests']),
      },
      ['resources'],
    ),
    status: object(
      {
        phase: STRING,
        capacity: QUANTITIES,
        allocatedResources: QUANTITIES,
        allocatedResourceStatuses: STRING_MAP,
        modifyVolumeStatus: object({ status: STRING, targetVolumeAttributesClassName: STRING }),
        conditions: { type: 'array', items: object({ type: STRING, reason: STRING, message: STRING }, ['type']) },
      },
      ['phase'],
    ),
  },
  ['metadata', 'spec', 'status'],
);

/** Far more than a node can attach. */
const MAX_VOLUMES = 1024;

/** The same for a pod, which before it is stored may lack even a name. */
export const POD_SCHEMA = object(
  {
    metadata: object({
      name: STRING,
      labels: STRING_MAP,
      ownerReferences: { type: 'array', items: object({ kind: STRING }) },
    }),
    spec: object({
      nodeName: STRING,
      schedulingGates: { type: 'array', items: object({ name: STRING }) },
      volumes: {
        type: 'array',
        maxItems: MAX_VOLUMES,
        items: object({ name: STRING, persistentVolumeClaim: object({ claimName: STRING }) }),
      },
    }),
  },
  ['metadata', 'spec'],
);

/** A claim that is being created, and has yet to be validated. */
export const NEW_CLAIM_SCHEMA = object(
  {
    metadata: object({ name: STRING, annotations: STRING_MAP }, ['name']),
    spec: object({ resources: object({ requests: QUANTITIES }) }),
  },
  ['metadata', 'spec'],
);

export const STATEFUL_SET_SCHEMA = object(
  {
    metadata: object(
      { name: NAME, namespace: NAME, annotations: STRING_MAP, ownerReferences: { type: 'array', items: object({}) } },
      ['name', 'namespace'],
    ),
    spec: object({
      volumeClaimTemplates: {
        type: 'array',
        items: object(
          {
            metadata: object({ name: STRING, annotations: STRING_MAP }),
            spec: object({ storageClassName: STRING, resources: object({ requests: QUANTITIES }) }),
          },
          ['metadata'],
        ),
      },
    }),
  },
  ['metadata', 'spec'],
);
