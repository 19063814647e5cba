{{/* Generated from manifests/rollout/crd.yaml by "npm run chart". Do not edit. */}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  {{- include "csi-expander.keep" . | nindent 2 }}
  name: volumesizes.csi-expander.dev
spec:
  group: csi-expander.dev
  scope: Namespaced
  names:
    kind: VolumeSize
    listKind: VolumeSizeList
    plural: volumesizes
    singular: volumesize
    shortNames: [vsize]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Target, type: string, jsonPath: .status.target }
        - { name: Size, type: string, jsonPath: .status.size }
        - { name: Progress, type: string, jsonPath: .status.progress }
        - { name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status' }
        - { name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason' }
        - { name: Used, type: string, jsonPath: .status.auto.used }
        - { name: Auto, type: string, jsonPath: .status.auto.reason }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message' }
      schema:
        openAPIV3Schema:
          description: >-
            Grows every claim of a target, such as a StatefulSet, to at least a given size. If a volume must be detached to
            grow, its pod is evicted, one replica at a time. Deleting a VolumeSize stops that, and shrinks nothing.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              description: Which claims grow, to what size, and when their pods may be restarted.
              type: object
              required: [target]
              x-kubernetes-validations:
                - rule: '!has(self.approval) || (has(self.size) && !has(self.auto))'
                  message: an approval is for one size, so it needs size and excludes auto
              properties:
                target:
                  description: The claims to grow, in this namespace. Those that appear later are grown too.
                  type: object
                  required: [kind]
                  x-kubernetes-validations:
                    - rule: has(self.name) != has(self.selector)
                      message: set either name or selector
                    - rule: "!has(self.selector) || self.kind == 'PersistentVolumeClaim'"
                      message: a selector goes only with kind PersistentVolumeClaim
                    - rule: "!has(self.template) || self.kind != 'PersistentVolumeClaim'"
                      message: a template goes only with kind StatefulSet or Deployment
                  properties:
                    kind:
                      description: The kind of object that name or selector refers to.
                      type: string
                      enum: [StatefulSet, Deployment, PersistentVolumeClaim]
                    name:
                      description: The name of the object.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    template:
                      description: >-
                        Which volumeClaimTemplate, if there are several. Where the pod template names its claims itself,
                        it is the name of the pod's volume.
                      type: string
                      minLength: 1
                      maxLength: 253
                    selector:
                      description: Chooses claims by their labels. Their pods count as replicas of one workload.
                      type: object
                      x-kubernetes-validations:
                        - rule: >-
                            (has(self.matchLabels) && size(self.matchLabels) > 0) ||
                            (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                          message: an empty selector would choose everything; name at least one label
                      properties: &labelSelector
                        matchLabels:
                          description: Labels that must all be present, with these values.
                          type: object
                          maxProperties: 32
                          additionalProperties: { type: string, maxLength: 63 }
                        matchExpressions:
                          description: Requirements that must all be met.
                          type: array
                          maxItems: 32
                          items:
                            type: object
                            required: [key, operator]
                            x-kubernetes-validations:
                              - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                                message: In and NotIn need values, and Exists and DoesNotExist take none
                            properties:
                              key: { description: The label., type: string, minLength: 1, maxLength: 317 }
                              operator:
                                description: How the label relates to the values.
                                type: string
                                enum: [In, NotIn, Exists, DoesNotExist]
                              values:
                                description: The values, for In and NotIn.
                                type: array
                                maxItems: 64
                                items: { type: string, maxLength: 63 }
                size:
                  description: >-
                    The minimum size of each claim, such as 50Gi. A claim also grows to its own request, or to a size that
                    was asked for by editing it or its StatefulSet. Without this field, only that happens.
                  type: string
                  maxLength: 32
                  x-kubernetes-validations:
                    - rule: >-
                        self.matches('^[0-9]+([.][0-9]+)?([KMGTPE]i|[kMGTPE])?$') &&
                        !quantity(self).isLessThan(quantity('1Mi')) && quantity(self).isLessThan(quantity('4Ei'))
                      message: must be a size of at least 1Mi, such as 50Gi or 1.5Ti
                auto:
                  description: Grows the claims as they fill, based on the kubelets' statistics. This needs the usage function.
                  type: object
                  required: [limit]
                  properties:
                    limit:
                      description: The largest size that automatic growth asks for. It grows claims in whole Gi.
                      type: string
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: >-
                            self.matches('^[0-9]+([.][0-9]+)?([KMGTPE]i|[kMGTPE])?$') &&
                            !quantity(self).isLessThan(quantity('1Gi')) && quantity(self).isLessThan(quantity('4Ei'))
                          message: must be a size of at least 1Gi, such as 500Gi
                    threshold:
                      description: A claim grows when this share of its bytes or inodes is used, or sooner if it is filling fast.
                      type: string
                      default: 80%
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: self.matches('^[1-9][0-9]?%$')
                          message: must be a whole percentage from 1% to 99%, such as 80%
                    step:
                      description: The minimum that is added each time, as a percentage of the capacity or as a size.
                      type: string
                      default: 25%
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: >-
                            self.matches('^[1-9][0-9]{0,2}%$') ||
                            (self.matches('^[0-9]+([.][0-9]+)?([KMGTPE]i|[kMGTPE])?$') &&
                            !quantity(self).isLessThan(quantity('1Mi')))
                          message: must be a whole percentage from 1% to 999%, or a size of at least 1Mi, such as 10Gi
                    recommendOnly:
                      description: If true, the size is only shown in status.auto, and nothing grows because of it.
                      type: boolean
                restarts:
                  description: When, and in what order, pods are evicted. Volumes that grow online do not wait for this.
                  type: object
                  properties:
                    window:
                      description: A ready pod is evicted only during this window. A replica that is down does not wait for it.
                      type: object
                      required: [schedule, duration]
                      properties:
                        schedule:
                          description: When the window opens, as five cron fields, such as "0 2 * * 6".
                          type: string
                          minLength: 1
                          maxLength: 128
                        duration:
                          description: How long it stays open, as a Go duration.
                          type: string
                          maxLength: 32
                          x-kubernetes-validations:
                            - rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) > duration('0s')
                              message: must be a positive duration, such as 30m or 3h
                        timeZone:
                          description: The schedule's time zone, such as Europe/Berlin. By default it is UTC.
                          type: string
                          minLength: 1
                          maxLength: 64
                    last:
                      description: >-
                        Selects the pods that restart last, by their labels before each restart. By default these are the labels
                        that common operators give a leader, such as role=primary.
                      type: object
                      properties: *labelSelector
                    settle:
                      description: How long every other replica must have been ready before a ready pod is evicted. The default is 0s.
                      type: string
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('0s')
                          message: must be a duration, such as 30s or 5m
                suspend:
                  description: If true, the replica that is being grown is finished, and no other is started.
                  type: boolean
                approval:
                  description: >-
                    The plan that a user of "kubectl expand resize" has agreed to, for spec.size. It makes the VolumeSize
                    temporary. Only someone who may evict the namespace's pods and patch its claims can set it.
                  type: object
                  required: [user, time, claims, timeout, readyTimeout]
                  properties:
                    user: { description: The user who agreed., type: string, maxLength: 1024 }
                    time: { description: When they agreed., type: string, format: date-time }
                    claims:
                      description: The only claims that grow.
                      type: array
                      maxItems: 5000
                      items:
                        type: object
                        required: [name, uid]
                        properties:
                          name: { description: The name of the claim., type: string, maxLength: 253 }
                          uid: { description: The UID of the claim., type: string, maxLength: 128 }
                          mayEvict: { description: Whether the plan showed a restart for it., type: boolean }
                          podUID:
                            description: The pod that may restart outside a window, or into a newer revision.
                            type: string
                            maxLength: 128
                          failures: { description: How often the driver had failed before the plan., type: integer }
                    retries:
                      description: The UIDs of the failed VolumeOperations that are tried again.
                      type: array
                      maxItems: 256
                      items: { type: string, maxLength: 128 }
                    resizerRetries:
                      description: Whether the driver's own resizer calls again while a held pod names the claim.
                      type: boolean
                    timeout: &timeout
                      description: How long one wait may last, as the flag of this name has it.
                      type: string
                      maxLength: 32
                      pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    readyTimeout: *timeout
            status:
              description: The progress of the claims.
              type: object
              properties:
                observedGeneration:
                  description: The generation of the spec that this status describes.
                  type: integer
                  format: int64
                target:
                  description: The target in a few words, such as statefulset/db.
                  type: string
                size:
                  description: The size that the claims grow to. An edit or automatic growth can raise it above spec.size.
                  type: string
                acceptedSize:
                  description: >-
                    The size or limit that this VolumeSize had under version 0.1.0, or else 0. Growth up to it needs no
                    confirmation.
                  type: string
                application:
                  description: What was taken as the application, when the claims last had to grow.
                  type: object
                  properties:
                    workloads:
                      description: Its first twenty workloads, such as statefulset/db. One of their ready pods stops at a time.
                      type: array
                      maxItems: 20
                      items: { type: string }
                    leader:
                      description: The pod or pods that restart last, or <none> if no leader was found.
                      type: string
                auto:
                  description: What the usage function has measured, and the size that it asks for.
                  type: object
                  properties:
                    size: { description: The size that automatic growth asks for., type: string }
                    observedGeneration:
                      description: The generation of the spec that this part describes.
                      type: integer
                      format: int64
                    target: { description: The target that was measured., type: string }
                    used: { description: 'The largest share of bytes or inodes that a claim has used.', type: string }
                    fullAt:
                      description: When the first claim will be full at its recent rate, if that is within a year.
                      type: string
                      format: date-time
                    reason: { description: A stable one-word reason for scripts., type: string }
                    message: { description: How full the claims are and what to do., type: string }
                    cause:
                      description: Why the size was asked for, and how the volume was before it grew.
                      type: object
                      required: [time, message, streak, capacity, fileSystemBytes]
                      properties:
                        time: { description: When it was asked for., type: string, format: date-time }
                        message: { description: 'Why, and how long the room should last.', type: string }
                        streak:
                          description: How many times the claims have grown since usage was last below the threshold.
                          type: integer
                        recent:
                          description: When growth was asked for in the last day, where the plugin has maxChangesPerDay.
                          type: array
                          maxItems: 96
                          items: { type: string, format: date-time }
                        capacity: &capacity { description: The capacity of the claim., type: string }
                        fileSystemBytes:
                          &fileSystemBytes {
                            description: The bytes that were used or available.,
                            type: integer,
                            format: int64,
                          }
                        inodes: &inodes { description: How many inodes there were., type: integer, format: int64 }
                        unmeasured:
                          description: It rests only on a termination message, so the next growth needs figures.
                          type: boolean
                    claims:
                      description: The fullest claims, with the samples from which their rates are worked out.
                      type: array
                      maxItems: 10
                      x-kubernetes-list-type: atomic
                      items:
                        type: object
                        required: [name, capacity, fileSystemBytes, samples]
                        properties:
                          name: { description: The name of the claim., type: string }
                          capacity: *capacity
                          fileSystemBytes: *fileSystemBytes
                          inodes: *inodes
                          crashedPod:
                            description: The UID of the pod that was crash-looping at the last sample, if one was.
                            type: string
                          samples:
                            description: Oldest first. One is added when usage has moved by a hundredth of the whole.
                            type: array
                            maxItems: 6
                            items:
                              type: object
                              required: [time, usedBytes]
                              properties:
                                time: { description: When the kubelet took it., type: string, format: date-time }
                                usedBytes: { description: The bytes in use., type: integer, format: int64 }
                                usedInodes: { description: The inodes in use., type: integer, format: int64 }
                progress:
                  description: How many claims have their size, and how many there are, such as 2/3.
                  type: string
                states:
                  description: How many claims are in each state.
                  type: object
                  additionalProperties: { type: integer }
                claims:
                  description: The state of up to 20 claims. If there are more, those that need attention come first.
                  type: array
                  maxItems: 20
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [name, state]
                    properties:
                      name: { description: The name of the claim., type: string }
                      capacity: { description: Its present capacity., type: string }
                      state: { description: 'Grown, Queued, or the reason for which it waits.', type: string }
                conditions:
                  description: Ready is True when every claim has its size. While False, it gives a reason and the next step.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: { description: What the condition is about., type: string }
                      status:
                        { description: Whether the condition is true., type: string, enum: ['True', 'False', Unknown] }
                      reason: { description: A stable one-word reason for scripts., type: string }
                      message: { description: What blocks growth and what to do., type: string }
                      observedGeneration:
                        description: The generation of the spec that it describes.
                        type: integer
                        format: int64
                      lastTransitionTime:
                        description: When the status or the reason last changed.
                        type: string
                        format: date-time
