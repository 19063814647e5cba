{{/* Generated from manifests/rollout/operation-crd.yaml by "npm run chart". Do not edit. */}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  {{- include "csi-expander.keep" . | nindent 2 }}
  name: volumeoperations.csi-expander.dev
spec:
  group: csi-expander.dev
  scope: Namespaced
  names:
    kind: VolumeOperation
    listKind: VolumeOperationList
    plural: volumeoperations
    singular: volumeoperation
    shortNames: [vop]
  versions:
    # It has one writer, and so no status subresource: an operation is created together with its status.
    - name: v1alpha1
      served: true
      storage: true
      selectableFields:
        - jsonPath: .status.phase
      additionalPrinterColumns:
        - { name: Pod, type: string, jsonPath: .spec.pod.name }
        - { name: From, type: string, jsonPath: '.spec.claims[0].from' }
        - { name: To, type: string, jsonPath: '.spec.claims[0].size' }
        - { name: Phase, type: string, jsonPath: .status.phase }
        - { name: Step, type: string, jsonPath: .status.step }
        - { name: Reason, type: string, jsonPath: .status.reason }
        - { name: Downtime, type: string, jsonPath: .status.downtime }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Message, type: string, priority: 1, jsonPath: .status.message }
      schema:
        openAPIV3Schema:
          description: >-
            One restart of a pod, for all of its claims that have to grow, or the record of growth that needed no restart.
            Only csi-expander writes it. Deleting one that is running releases its pod, and deleting one that has failed
            allows another try.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              description: What was decided when the operation was created.
              type: object
              required: [workload, requestedBy, claims, steps]
              properties:
                workload:
                  description: Whose history it belongs to, such as statefulset/db.
                  type: string
                requestedBy:
                  description: Who or what asked for the growth.
                  type: object
                  required: [source]
                  properties:
                    source:
                      description: 'One of VolumeSize, Edit, Usage, Request (the claim was already raised) and Resize.'
                      type: string
                    volumeSize: { description: The VolumeSize that it works for., type: string }
                    user: { description: The user who ran resize., type: string }
                pod:
                  description: The pod that it restarts. Growth that needs no restart has none.
                  type: object
                  required: [name, uid, wasUp, readyTimeout]
                  properties:
                    name: { description: The name of the pod., type: string }
                    uid: { description: The UID of the pod., type: string, maxLength: 128 }
                    wasUp: { description: Whether it was ready before the operation., type: boolean }
                    was:
                      description: Set if it was down, and so goes first. The restart of one that had Crashed is a rescue.
                      type: string
                      enum: [Down, Crashed]
                    hasOthers:
                      description: Whether other pods of its Deployment, which are stuck on the same volume, stop with it.
                      type: boolean
                    readyTimeout: { description: How long its replacement is waited for., type: string }
                claims:
                  description: The claims that grow.
                  type: array
                  minItems: 1
                  maxItems: 256
                  items:
                    type: object
                    required: [name, uid, from, size]
                    properties:
                      name: { description: The name of the claim., type: string }
                      uid: { description: The UID of the claim., type: string }
                      from: { description: Its capacity before the operation., type: string }
                      size:
                        { description: Its new size. A correction counts until the request is raised., type: string }
                      failures: { description: How often the driver had failed before the operation., type: integer }
                      otherResizer:
                        description: Set if the driver's own resizer makes the call.
                        type: object
                        properties:
                          mayWake: { description: Whether it is made to try again after a failure., type: boolean }
                          wasRaised:
                            { description: Whether the request was raised before the operation., type: boolean }
                steps:
                  description: The steps in their order, from Hold, Evict, Detach, Expand and Start. Releases may add others.
                  type: array
                  maxItems: 32
                  items: { type: string, maxLength: 64 }
                  x-kubernetes-validations:
                    - { rule: self == oldSelf, message: the steps are fixed when an operation is created }
                leases:
                  description: The Leases that it holds. Operations that share one belong to one application.
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: { description: The name of the Lease., type: string }
                      owner:
                        description: The workload or operator's resource that the Lease stands for.
                        type: object
                        required: [apiVersion, kind, name, uid]
                        properties:
                          apiVersion: { description: Its API version., type: string }
                          kind: { description: Its kind., type: string }
                          name: { description: Its name., type: string }
                          uid: { description: Its UID., type: string }
                drivers:
                  description: The drivers of its claims, of each of which it needs a slot.
                  type: array
                  items:
                    type: object
                    required: [name, maxRestarts, maxHold]
                    properties:
                      name: { description: The name of the driver., type: string }
                      maxRestarts: { description: How many slots its plugin allows., type: integer }
                      maxHold: { description: The longest that one is held after the eviction., type: string }
                leftOut:
                  description: The pod's other claims that have to grow, but could not in this restart.
                  type: array
                  items: { type: string }
                attempt:
                  description: One more than the number of earlier evictions for this growth that came to nothing.
                  type: integer
            status:
              description: How far it has come.
              type: object
              properties:
                phase:
                  description: Running, and then Succeeded, Failed or Cancelled.
                  type: string
                  enum: [Running, Succeeded, Failed, Cancelled]
                step: { description: The step that it is at or has ended at., type: string }
                reason: { description: A stable one-word reason for scripts., type: string }
                message: { description: What it waits for or why it has ended., type: string }
                podVersion:
                  description: The only resourceVersion of the pod at which an eviction can succeed.
                  type: string
                held: { description: Whether the new pod has been seen waiting behind the gate., type: boolean }
                startTime: { description: When it was created., type: string, format: date-time }
                slotTime:
                  {
                    description: When it claimed a slot. Without one it waits in line.,
                    type: string,
                    format: date-time,
                  }
                requestTime:
                  { description: When its operator was asked to restart the pod., type: string, format: date-time }
                evictionTime: { description: When the pod was evicted., type: string, format: date-time }
                growthTime: { description: When all of its volumes had grown., type: string, format: date-time }
                completionTime: { description: When it ended., type: string, format: date-time }
                retryTime:
                  description: When another operation may follow one that was cancelled by a fault.
                  type: string
                  format: date-time
                downtime: { description: The time from the eviction until the new pod was ready., type: string }
