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
        annotations: STRING_MAP,
        ownerReferences: { type: 'array', items: object({ uid: STRING }) },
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
