# Written by record.ts from release 0.1.0. Do not edit it.
csiplugins.csi-expander.dev/v1alpha1:
  scope: Cluster
  names:
    kind: CSIPlugin
    listKind: CSIPluginList
    plural: csiplugins
    singular: csiplugin
  served: true
  subresources:
    status: {}
  columns:
    - Phase
    - Reason
    - Healthy
    - Mode
    - Advertised
    - Other-Resizer
    - Health-Timeout
    - Age
    - Message
  fields:
    .: { type: object, default: null, limits: required=spec }
    .apiVersion: { type: string, default: null, limits: '' }
    .kind: { type: string, default: null, limits: '' }
    .metadata: { type: object, default: null, limits: '' }
    .spec: { type: object, default: null, limits: '' }
    .spec.endpoints: { type: array, default: null, limits: maxItems=16 minItems=1 }
    .spec.endpoints[]: { type: string, default: null, limits: maxLength=280 }
    .spec.pods: { type: object, default: null, limits: 'required=namespace,selector' }
    .spec.pods.namespace: { type: string, default: null, limits: maxLength=63 }
    .spec.pods.selector: { type: object, default: null, limits: '' }
    .spec.pods.selector.matchLabels: { type: object, default: null, limits: maxProperties=16 }
    .spec.pods.selector.matchLabels[]: { type: string, default: null, limits: maxLength=63 }
    .spec.pods.selector.matchExpressions: { type: array, default: null, limits: maxItems=16 }
    .spec.pods.selector.matchExpressions[]: { type: object, default: null, limits: 'required=key,operator' }
    .spec.pods.selector.matchExpressions[].key: { type: string, default: null, limits: maxLength=317 }
    .spec.pods.selector.matchExpressions[].operator: { type: string, default: null, limits: maxLength=32 }
    .spec.pods.selector.matchExpressions[].values: { type: array, default: null, limits: maxItems=16 }
    .spec.pods.selector.matchExpressions[].values[]: { type: string, default: null, limits: maxLength=63 }
    .spec.pods.port: { type: integer, default: 9810, limits: maximum=65535 minimum=1 }
    .spec.pods.container: { type: string, default: null, limits: maxLength=63 }
    .spec.insecure: { type: boolean, default: false, limits: '' }
    .spec.expansion: { type: object, default: {}, limits: '' }
    .spec.expansion.mode: { type: string, enum: [AttachedOnly, Auto, Offline, Online], default: Auto, limits: '' }
    .spec.expansion.offlineWhenCrossing: { type: string, default: null, limits: maxLength=32 }
    .spec.expansion.whenInUse: { type: string, enum: [Defer, Deny], default: Deny, limits: '' }
    .spec.expansion.deferFor: { type: array, default: null, limits: maxItems=64 }
    .spec.expansion.deferFor[]: { type: string, default: null, limits: maxLength=512 minLength=1 }
    .spec.expansion.timeout: { type: string, default: 2m, limits: maxLength=32 }
    .spec.expansion.maxHold: { type: string, default: 10m, limits: maxLength=32 }
    .spec.expansion.extraModifyMetadata: { type: boolean, default: null, limits: '' }
    .spec.healthTimeout: { type: string, default: 30s, limits: maxLength=32 }
    .spec.onHealthTimeout: { type: string, enum: [Report, RestartPod], default: Report, limits: '' }
    .status: { type: object, default: null, limits: '' }
    .status.phase: { type: string, enum: [Healthy, Starting, Unhealthy], default: null, limits: '' }
    .status.expansionMode: { type: string, enum: [Offline, Online, Unknown], default: null, limits: '' }
    .status.healthyInstances: { type: string, default: null, limits: '' }
    .status.conditions: { type: array, default: null, limits: '' }
    .status.conditions[]: { type: object, default: null, limits: 'required=type,status' }
    .status.conditions[].type: { type: string, default: null, limits: '' }
    .status.conditions[].status: { type: string, enum: ['False', 'True', Unknown], default: null, limits: '' }
    .status.conditions[].reason: { type: string, default: null, limits: '' }
    .status.conditions[].message: { type: string, default: null, limits: '' }
    .status.conditions[].observedGeneration: { type: integer, default: null, limits: format=int64 }
    .status.conditions[].lastTransitionTime: { type: string, default: null, limits: format=date-time }
    .status.instances: { type: array, default: null, limits: '' }
    .status.instances[]: { type: object, default: null, limits: 'required=name,phase,startedAt' }
    .status.instances[].name: { type: string, default: null, limits: '' }
    .status.instances[].podUID: { type: string, default: null, limits: '' }
    .status.instances[].phase: { type: string, enum: [Healthy, Starting, Unhealthy], default: null, limits: '' }
    .status.instances[].startedAt: { type: string, default: null, limits: format=date-time }
    .status.instances[].firstHealthyAt: { type: string, default: null, limits: format=date-time }
    .status.instances[].failures: { type: integer, default: null, limits: '' }
    .status.instances[].cause: { type: string, default: null, limits: '' }
    .status.instances[].message: { type: string, default: null, limits: '' }
    .status.lastRestart: { type: object, default: null, limits: 'required=pod,at' }
    .status.lastRestart.pod: { type: string, default: null, limits: '' }
    .status.lastRestart.at: { type: string, default: null, limits: format=date-time }
    .status.lastRestart.error: { type: string, default: null, limits: '' }
