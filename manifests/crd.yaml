apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: csiplugins.csi-expander.dev
spec:
  group: csi-expander.dev
  scope: Cluster
  names:
    kind: CSIPlugin
    listKind: CSIPluginList
    plural: csiplugins
    singular: csiplugin
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Phase, type: string, jsonPath: .status.phase }
        - { name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason' }
        - { name: Healthy, type: string, jsonPath: .status.healthyInstances }
        - { name: Mode, type: string, jsonPath: .spec.expansion.mode }
        - { name: Advertised, type: string, jsonPath: .status.expansionMode }
        - { name: Other-Resizer, type: string, jsonPath: '.status.conditions[?(@.type=="OtherResizer")].status' }
        - { name: Health-Timeout, type: string, jsonPath: .spec.healthTimeout }
        - { name: Probed, type: date, jsonPath: .status.lastProbeTime }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message' }
      schema:
        openAPIV3Schema:
          description: >-
            A CSI driver whose volumes csi-expander guards and expands. It has the driver's name. A driver without one
            is left alone.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              description: >-
                How to reach the driver, and how its volumes may grow. With neither endpoints nor pods the plugin is
                guard-only: admission and holds work, and the driver's own resizer makes the calls.
              type: object
              x-kubernetes-validations:
                - rule: '!(has(self.endpoints) && has(self.pods))'
                  message: set either endpoints or pods, not both
                - rule: has(self.endpoints) || has(self.pods) || self.expansion.mode != 'Auto'
                  message: >-
                    with neither endpoints nor pods the driver cannot be asked for its mode: set expansion.mode, such
                    as "mode: Offline"
                - rule: self.onHealthTimeout != 'RestartPod' || has(self.pods)
                  message: onHealthTimeout RestartPod needs spec.pods, to know which pod to delete
              properties:
                endpoints:
                  description: Addresses of the driver's controller, tried in order, healthy ones first.
                  type: array
                  minItems: 1
                  maxItems: 16
                  x-kubernetes-list-type: set
                  items:
                    type: string
                    maxLength: 280
                    x-kubernetes-validations:
                      - rule: >-
                          self.matches('^unix:///[^[:cntrl:]]{0,105}[^[:cntrl:]/]$') ||
                          self.matches('^tcp://([a-zA-Z0-9][a-zA-Z0-9.-]*|[[][0-9a-fA-F:.]+[]]):([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])$')
                        message: must be a socket such as unix:///csi/csi.sock, or an address such as tcp://driver.kube-system.svc:9810
                pods:
                  description: Finds the driver's controller pods by label. Each runs the bridge.
                  type: object
                  required: [namespace, selector]
                  properties:
                    namespace:
                      description: The driver's namespace.
                      type: string
                      maxLength: 63
                      x-kubernetes-validations: &namespaceName
                        - rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                          message: must be the name of a namespace, such as kube-system
                    selector:
                      description: A label selector that matches only the controller pods.
                      type: object
                      x-kubernetes-validations:
                        - rule: >-
                            (has(self.matchLabels) && size(self.matchLabels) > 0) ||
                            (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                          message: 'must select by some label, such as {matchLabels: {app: my-csi-controller}}'
                      properties:
                        matchLabels:
                          description: Labels that a pod must have.
                          type: object
                          maxProperties: 16
                          additionalProperties:
                            type: string
                            maxLength: 63
                            x-kubernetes-validations:
                              - rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                                message: 'must be a label value, as in {app: my-csi-controller}'
                          x-kubernetes-validations:
                            - rule: self.all(key, key.matches('^([-a-z0-9.]+/)?[A-Za-z0-9][-A-Za-z0-9_.]*$'))
                              message: 'keys must be label names, as in {app.kubernetes.io/name: my-csi-controller}'
                        matchExpressions:
                          description: Further requirements on a pod's labels.
                          type: array
                          maxItems: 16
                          items:
                            type: object
                            required: [key, operator]
                            x-kubernetes-validations:
                              - rule: >-
                                  self.key.matches('^([-a-z0-9.]+/)?[A-Za-z0-9][-A-Za-z0-9_.]*$') &&
                                  (has(self.values) && size(self.values) > 0
                                    ? self.operator in ['In', 'NotIn'] &&
                                      self.values.all(value, value.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'))
                                    : self.operator in ['Exists', 'DoesNotExist'])
                                message: >-
                                  must be like {key: app, operator: In, values: [my-csi-controller]}: In and NotIn take
                                  label values, Exists and DoesNotExist take none
                            properties:
                              key: { description: The name of a label., type: string, maxLength: 317 }
                              operator:
                                { description: 'In, NotIn, Exists or DoesNotExist.', type: string, maxLength: 32 }
                              values:
                                description: The values for In and NotIn.
                                type: array
                                maxItems: 16
                                items: { type: string, maxLength: 63 }
                    port:
                      description: The port of the bridge.
                      type: integer
                      minimum: 1
                      maximum: 65535
                      default: 9810
                    container:
                      description: >-
                        The driver's container, whose start begins the health timeout. By default, the first that is
                        neither the bridge nor one of the usual CSI sidecars.
                      type: string
                      maxLength: 63
                leaseNamespace:
                  description: >-
                    Where the driver's own resizer would hold its Lease. Tenants can write Leases, so one in any other
                    namespace is ignored. By default it is pods.namespace; without pods, it is kube-system and the
                    namespaces of the Services in endpoints.
                  type: string
                  maxLength: 63
                  x-kubernetes-validations: *namespaceName
                insecure:
                  description: Allows TCP without TLS. Secrets then cross the network in the clear.
                  type: boolean
                  default: false
                expansion:
                  description: When and how volumes grow.
                  type: object
                  default: {}
                  x-kubernetes-validations:
                    - rule: >-
                        !has(self.sizeStep) || !has(self.maxSize) || !isQuantity(self.sizeStep) ||
                        !isQuantity(self.maxSize) || !quantity(self.maxSize).isLessThan(quantity(self.sizeStep))
                      message: maxSize must be at least sizeStep
                  properties:
                    mode:
                      description: >-
                        Auto follows what the driver advertises. Online expands at any time, Offline only while no node
                        has the volume, and AttachedOnly only while one has. A StorageClass's csi-expander.dev/mode
                        annotation overrides it.
                      type: string
                      enum: [Auto, Online, Offline, AttachedOnly]
                      default: Auto
                    offlineWhenCrossing:
                      description: Growth from at most this capacity to above it is offline, as for Azure disks at 4Ti.
                      type: string
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: self.matches('^([0-9]*[1-9][0-9]*([.][0-9]+)?|0[.][0-9]*[1-9][0-9]*)([KMGTPE]i|[kMGTPE])?$')
                          message: must be a size such as 4Ti or 500G
                    exceptions:
                      description: >-
                        Volumes that differ from the rest, such as Azure's shared disks. The first match replaces
                        both mode and offlineWhenCrossing. A StorageClass's annotations still override it.
                      type: array
                      maxItems: 16
                      items:
                        type: object
                        required: [parameter, mode]
                        x-kubernetes-validations:
                          - rule: has(self.values) != has(self.otherThan)
                            message: 'set either values or otherThan, as in {parameter: type, values: [hdd], mode: Offline}'
                        properties:
                          parameter:
                            description: >-
                              One of the volume's attributes, or else of its StorageClass's parameters. A volume that has
                              neither does not match. Names and values are compared without regard to case.
                            type: string
                            minLength: 1
                            maxLength: 317
                          values:
                            description: It matches if the parameter has one of these values.
                            type: array
                            minItems: 1
                            maxItems: 16
                            items: { type: string, maxLength: 256 }
                          otherThan:
                            description: It matches if the parameter has any value but these.
                            type: array
                            minItems: 1
                            maxItems: 16
                            items: { type: string, maxLength: 256 }
                          mode:
                            description: The mode of the volumes that match.
                            type: string
                            enum: [Online, Offline, AttachedOnly]
                    failedPrecondition:
                      description: >-
                        What the driver means when it answers FAILED_PRECONDITION for a volume in use. InUse makes that
                        claim offline. Transient only retries. By default it is InUse with the mode Auto, and else
                        Transient.
                      type: string
                      enum: [InUse, Transient]
                    sizeStep:
                      description: The driver accepts only multiples of this size. Growth to any other size is refused.
                      type: string
                      maxLength: 32
                      x-kubernetes-validations: &wholeSize
                        - rule: self.matches('^[1-9][0-9]{0,17}([KMGTPE]i|[kMGTPE])$')
                          message: must be a whole number with a unit, such as 1Gi, 16Ti or 500G
                    maxSize:
                      description: The largest volume that the driver can make. Growth beyond it is refused.
                      type: string
                      maxLength: 32
                      x-kubernetes-validations: *wholeSize
                    maxChangesPerDay:
                      description: >-
                        How often the driver can change one volume in 24 hours. Automatic growth takes steps that last
                        until the next change is allowed. Nothing is refused because of it.
                      type: integer
                      minimum: 1
                      maximum: 96
                    whenInUse:
                      description: >-
                        What admission does with offline growth of a volume in use. Deny refuses it. Defer admits it,
                        and it waits until the volume is free. Restart evicts the pod and grows the volume before the next
                        pod starts. Restart needs the namespace label csi-expander.dev/edits=enabled, or it acts as Deny.
                      type: string
                      enum: [Deny, Defer, Restart]
                      default: Deny
                    deferFor:
                      description: Users and groups whose growth is always deferred, such as an operator's service account.
                      type: array
                      maxItems: 64
                      x-kubernetes-list-type: set
                      items: { type: string, minLength: 1, maxLength: 512 }
                    timeout:
                      description: >-
                        The deadline of one call to the driver, as a Go duration. On Knative it is shortened to end with
                        the request.
                      type: string
                      maxLength: 32
                      default: 2m
                      x-kubernetes-validations:
                        - rule: >-
                            self.matches('^(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+$') &&
                            duration(self) > duration('0s') && duration(self) <= duration('10m')
                          message: must be a duration of at most 10m, such as 30s or 1m30s
                    maxHold:
                      description: The longest that a new pod is held for its volume to grow, as a Go duration.
                      type: string
                      maxLength: 32
                      default: 10m
                      x-kubernetes-validations: &positiveDuration
                        - rule: >-
                            self.matches('^(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+$') &&
                            duration(self) > duration('0s')
                          message: must be a positive duration, such as 30s, 5m or 1h30m
                    maxRestarts:
                      description: The most pods that are stopped at once, in the whole cluster, for this driver's volumes to grow.
                      type: integer
                      minimum: 1
                      maximum: 1000
                      default: 5
                    extraModifyMetadata:
                      description: >-
                        Adds the names of the claim and the volume to the parameters of ControllerModifyVolume, as
                        external-resizer's --extra-modify-metadata does.
                      type: boolean
                healthTimeout:
                  description: The time that an instance has from its start to its first healthy probe, as a Go duration.
                  type: string
                  maxLength: 32
                  default: 30s
                  x-kubernetes-validations: *positiveDuration
                onHealthTimeout:
                  description: >-
                    Report only marks a late instance Unhealthy. RestartPod also deletes its pod, where a Role in the
                    driver's namespace allows that.
                  type: string
                  enum: [Report, RestartPod]
                  default: Report
            status:
              description: What the health function last saw.
              type: object
              properties:
                phase:
                  description: Healthy if any instance is, else Starting if any is, else Unhealthy.
                  type: string
                  enum: [Starting, Healthy, Unhealthy]
                expansionMode:
                  description: >-
                    The mode that the driver last advertised. It is Unknown if the driver advertises no mode, and growth is
                    then tried online. It is absent until the driver has answered once.
                  type: string
                  enum: [Online, Offline, Unknown]
                healthyInstances:
                  description: Healthy instances out of all, such as 1/2.
                  type: string
                lastProbeTime:
                  description: >-
                    When a probe last confirmed this status. It is written about once a minute, and not for each probe.
                    For a guard-only plugin it only shows that the health function runs.
                  type: string
                  format: date-time
                staleTime:
                  description: From this time on the health is unknown, whatever the phase says.
                  type: string
                  format: date-time
                conditions:
                  description: Ready and OtherResizer. OtherResizer is True while another resizer is running, and csi-expander then makes no calls.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: { description: The name of the condition., type: string }
                      status:
                        { description: Whether the condition is true., type: string, enum: ['True', 'False', Unknown] }
                      reason: { description: The cause in one word., type: string }
                      message: { description: The cause and the fix., type: string }
                      observedGeneration:
                        { description: The generation of the spec that was checked., type: integer, format: int64 }
                      lastTransitionTime:
                        { description: When status or reason last changed., type: string, format: date-time }
                instances:
                  description: One entry for each endpoint or pod.
                  type: array
                  items:
                    type: object
                    required: [name, phase, startedAt]
                    properties:
                      name: { description: The endpoint or the name of the pod., type: string }
                      podUID: { description: The UID of the pod., type: string }
                      phase:
                        {
                          description: The health of this instance.,
                          type: string,
                          enum: [Starting, Healthy, Unhealthy],
                        }
                      startedAt:
                        description: When the driver's container started, or when the endpoint was first probed.
                        type: string
                        format: date-time
                      firstHealthyAt:
                        { description: The first healthy probe since the start., type: string, format: date-time }
                      failures: { description: Failed probes in a row of an instance that was healthy., type: integer }
                      bridgeVersion: { description: The version that its bridge last reported., type: string }
                      cause: { description: Why the last probe failed in one word., type: string }
                      message: { description: Why the last probe failed., type: string }
                lastRestart:
                  description: The last time that RestartPod tried to delete a pod.
                  type: object
                  required: [pod, at]
                  properties:
                    pod: { description: The name of the pod., type: string }
                    at: { description: When it was deleted., type: string, format: date-time }
                    error: { description: Why it could not be deleted., type: string }
