import { arrayOf, NAME, object, required, requiredObject, STRING, STRING_MAP } from '../http/schema.ts';

const QUANTITIES = { type: 'object', additionalProperties: { type: 'string', maxLength: 1024 } };
const IDENTITY = { name: required(NAME), annotations: STRING_MAP };

/** The parts of a claim that the rules read, for claims that arrive in a request and not from the API server. */
export const CLAIM_SCHEMA = object({
  metadata: requiredObject({
    ...IDENTITY,
    namespace: NAME,
    uid: STRING,
    deletionTimestamp: STRING,
    ownerReferences: arrayOf(object({ kind: STRING, uid: required(STRING) })),
  }),
  spec: requiredObject({
    volumeName: STRING,
    storageClassName: STRING,
    volumeAttributesClassName: STRING,
    resources: requiredObject({ requests: required({ ...QUANTITIES, required: ['storage'] }) }),
  }),
  status: requiredObject({
    phase: required(STRING),
    capacity: QUANTITIES,
    allocatedResources: QUANTITIES,
    allocatedResourceStatuses: STRING_MAP,
    modifyVolumeStatus: object({ status: STRING, targetVolumeAttributesClassName: STRING }),
    conditions: arrayOf(object({ type: required(STRING), reason: STRING, message: STRING })),
  }),
});

/** Far more than a node can attach. */
const MAX_VOLUMES = 1024;
const POD_VOLUME = object({ name: STRING, persistentVolumeClaim: object({ claimName: STRING }) });

/** The same for a pod, which before it is stored may lack even a name. */
export const POD_SCHEMA = object({
  metadata: requiredObject({ name: STRING, labels: STRING_MAP, ownerReferences: arrayOf(object({ kind: STRING })) }),
  spec: requiredObject({
    nodeName: STRING,
    schedulingGates: arrayOf(object({ name: STRING })),
    volumes: { ...arrayOf(POD_VOLUME), maxItems: MAX_VOLUMES },
  }),
});

/** A claim that is being created, and has yet to be validated. */
export const NEW_CLAIM_SCHEMA = object({
  metadata: requiredObject({ name: required(STRING), annotations: STRING_MAP }),
  spec: requiredObject({ resources: object({ requests: QUANTITIES }) }),
});

const CLAIM_TEMPLATE = object({
  metadata: requiredObject({ name: STRING, annotations: STRING_MAP }),
  spec: object({ storageClassName: STRING, resources: object({ requests: QUANTITIES }) }),
});

export const STATEFUL_SET_SCHEMA = object({
  metadata: requiredObject({ ...IDENTITY, namespace: required(NAME), ownerReferences: arrayOf(object()) }),
  spec: requiredObject({ volumeClaimTemplates: arrayOf(CLAIM_TEMPLATE) }),
  status: object({ conditions: arrayOf(object({ message: STRING })) }),
});
