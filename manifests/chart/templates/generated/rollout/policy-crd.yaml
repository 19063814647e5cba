{{/* Generated from manifests/rollout/policy-crd.yaml by "npm run chart". Do not edit. */}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  {{- include "csi-expander.keep" . | nindent 2 }}
  name: volumepolicies.csi-expander.dev
spec:
  group: csi-expander.dev
  scope: Cluster
  names:
    kind: VolumePolicy
    listKind: VolumePolicyList
    plural: volumepolicies
    singular: volumepolicy
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Limit, type: string, jsonPath: .spec.auto.limit }
        - { name: Covered, type: integer, jsonPath: .status.covered }
        - { name: Left out, type: integer, jsonPath: .status.leftOut }
        - { name: Added, type: string, jsonPath: .status.added }
        - { name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason' }
        - { name: Checked, type: date, jsonPath: .status.time }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message' }
      schema:
        openAPIV3Schema:
          description: >-
            Defaults for the claims of many workloads. Of the policies that match a claim, the one that gives most of
            storageClasses, namespaceSelector and selector wins, and then the first by name.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63
              message: the name becomes a label, so it can have at most 63 characters
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              description: Which claims it matches, and what it sets for them.
              type: object
              properties:
                storageClasses:
                  description: The claim must have one of these classes.
                  type: array
                  minItems: 1
                  maxItems: 64
                  x-kubernetes-list-type: set
                  items: { type: string, maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$' }
                namespaceSelector:
                  description: The claim's namespace must have these labels.
                  type: object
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
                selector:
                  description: The claim must have these labels.
                  type: object
                  properties: *labelSelector
                auto:
                  description: Gives each matching workload and template a VolumeSize with these settings. This needs the usage function.
                  type: object
                  required: [limit]
                  properties:
                    limit:
                      description: >-
                        The largest size that automatic growth asks for. A percentage, such as 400%, is of the size that
                        a claim had before it first grew automatically.
                      type: string
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: >-
                            (self.matches('^[1-9][0-9]{2,5}%$') && self != '100%') ||
                            (self.matches('^[0-9]+([.][0-9]+)?([KMGTPE]i|[kMGTPE])?$') &&
                            !quantity(self).isLessThan(quantity('1Mi')) && quantity(self).isLessThan(quantity('4Ei')))
                          message: must be a size of at least 1Mi, such as 500Gi, or a whole percentage above 100%, such as 400%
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
                maxGrowthPerDay:
                  description: >-
                    Once automatic growth has added this much in 24 hours, over all of the policy's claims, only those that
                    are 95% full still grow.
                  type: string
                  default: 1Ti
                  maxLength: 32
                  x-kubernetes-validations:
                    - rule: >-
                        self.matches('^[0-9]+([.][0-9]+)?([KMGTPE]i|[kMGTPE])?$') &&
                        !quantity(self).isLessThan(quantity('1Mi')) && quantity(self).isLessThan(quantity('4Ei'))
                      message: must be a size of at least 1Mi, such as 500Gi
                restarts:
                  description: Each field counts for the matching claims whose VolumeSizes do not set it.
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
                whenInUse:
                  description: >-
                    What happens to a raised request while an offline-only volume is in use. The claim's annotation comes
                    before it, and the class's after it.
                  type: string
                  enum: [Deny, Defer, Restart]
                suspend:
                  description: If true, no pod is restarted for a claim that it matches, whichever policy wins. Only resize passes it.
                  type: boolean
            status:
              description: What the policy covers, and what it leaves out.
              type: object
              properties:
                observedGeneration:
                  description: The generation of the spec that this status describes.
                  type: integer
                  format: int64
                time: { description: When this was last confirmed., type: string, format: date-time }
                covered: { description: How many claims it covers., type: integer }
                volumeSizes: { description: How many VolumeSizes it has for them., type: integer }
                leftOut: { description: How many claims it matches and leaves out., type: integer }
                added: { description: What its automatic growth has added in the last 24 hours., type: string }
                reasons:
                  description: Why it leaves them out.
                  type: array
                  maxItems: 20
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [reason, claims, message]
                    properties:
                      reason: { description: A stable one-word reason for scripts., type: string }
                      claims: { description: How many claims have it., type: integer }
                      message: { description: The first of them and what to do., type: string }
                conditions:
                  description: Ready is False if the policy cannot be carried out as it is written.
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
                      message: { description: What is wrong and what to do., type: string }
                      observedGeneration:
                        description: The generation of the spec that it describes.
                        type: integer
                        format: int64
                      lastTransitionTime:
                        description: When the status or the reason last changed.
                        type: string
                        format: date-time
