# Written by record.ts from release 0.1.0. Do not edit it.
deferred:
  at: '2026-12-25T19:53:57.269Z'
  driver: {}
  objects:
    plugin:
      metadata: { name: recorded.csi.test }
      apiVersion: csi-expander.dev/v1alpha1
      kind: CSIPlugin
      spec:
        {
          endpoints: [unix:///csi/csi.sock],
          expansion: { maxHold: 10m, mode: Auto, timeout: 2m, whenInUse: Deny },
          healthTimeout: 30s,
          insecure: false,
          onHealthTimeout: Report,
        }
      status:
        {
          conditions:
            [
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: 1 of 1 instances are healthy.,
                observedGeneration: 1,
                reason: Healthy,
                status: 'True',
                type: Ready,
              },
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: No other resizer holds a Lease for this driver.,
                observedGeneration: 1,
                reason: NoLiveLease,
                status: 'False',
                type: OtherResizer,
              },
            ],
          expansionMode: Offline,
          healthyInstances: 1/1,
          instances:
            [
              {
                firstHealthyAt: '2026-12-25T19:53:56Z',
                name: unix:///csi/csi.sock,
                phase: Healthy,
                startedAt: '2026-12-25T19:53:56.154Z',
              },
            ],
          phase: Healthy,
        }
    class:
      metadata: { name: recorded.csi.test }
      provisioner: recorded.csi.test
      reclaimPolicy: Delete
      allowVolumeExpansion: true
      volumeBindingMode: Immediate
    claim:
      metadata: { name: data-0, namespace: recorded, annotations: { csi-expander.dev/when-in-use: Defer } }
      spec:
        {
          accessModes: [ReadWriteOnce],
          resources: { requests: { storage: 2Gi } },
          volumeName: pvc-recorded,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status:
        {
          phase: Bound,
          accessModes: [ReadWriteOnce],
          capacity: { storage: 1Gi },
          conditions:
            [
              {
                type: csi-expander.dev/Waiting,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                reason: InUse,
                message: 'The driver recorded.csi.test only supports offline expansion, and the volume is in use by pod app-0 on node node-1. Stop the pod, and start it again once the volume has grown: kubectl delete pod app-0 -n recorded',
              },
            ],
        }
    volume:
      metadata: { name: pvc-recorded }
      spec:
        {
          capacity: { storage: 1Gi },
          csi: { driver: recorded.csi.test, volumeHandle: pvc-recorded },
          accessModes: [ReadWriteOnce],
          claimRef: { kind: PersistentVolumeClaim, namespace: recorded, name: data-0, apiVersion: v1 },
          persistentVolumeReclaimPolicy: Retain,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status: { phase: Bound }
    pod:
      metadata: { name: app-0, namespace: recorded }
      spec:
        {
          nodeName: node-1,
          volumes: [{ name: v0, persistentVolumeClaim: { claimName: data-0 } }],
          containers: [{ name: app, image: app }],
        }
      status: { phase: Running }
in a call:
  at: '2026-12-25T19:53:57.831Z'
  driver: {}
  objects:
    plugin:
      metadata: { name: recorded.csi.test }
      apiVersion: csi-expander.dev/v1alpha1
      kind: CSIPlugin
      spec:
        {
          endpoints: [unix:///csi/csi.sock],
          expansion: { maxHold: 10m, mode: Auto, timeout: 6s, whenInUse: Deny },
          healthTimeout: 30s,
          insecure: false,
          onHealthTimeout: Report,
        }
      status:
        {
          conditions:
            [
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: 1 of 1 instances are healthy.,
                observedGeneration: 1,
                reason: Healthy,
                status: 'True',
                type: Ready,
              },
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: No other resizer holds a Lease for this driver.,
                observedGeneration: 1,
                reason: NoLiveLease,
                status: 'False',
                type: OtherResizer,
              },
            ],
          expansionMode: Offline,
          healthyInstances: 1/1,
          instances:
            [
              {
                firstHealthyAt: '2026-12-25T19:53:56Z',
                name: unix:///csi/csi.sock,
                phase: Healthy,
                startedAt: '2026-12-25T19:53:56.207Z',
              },
            ],
          phase: Healthy,
        }
    class:
      metadata: { name: recorded.csi.test }
      provisioner: recorded.csi.test
      reclaimPolicy: Delete
      allowVolumeExpansion: true
      volumeBindingMode: Immediate
    claim:
      metadata: { name: data-0, namespace: recorded, annotations: { csi-expander.dev/when-in-use: Defer } }
      spec:
        {
          accessModes: [ReadWriteOnce],
          resources: { requests: { storage: 2Gi } },
          volumeName: pvc-recorded,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status:
        {
          phase: Bound,
          accessModes: [ReadWriteOnce],
          capacity: { storage: 1Gi },
          conditions:
            [
              { type: Resizing, status: 'True', lastProbeTime: null, lastTransitionTime: '2026-12-25T19:53:57Z' },
              {
                type: csi-expander.dev/Lock,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                reason: Expanding,
                message: '{"token":"55948ef1-f783-4cd9-b3ab-10bf0ec3f46e","expires":"2026-12-25T19:54:10Z"}',
              },
            ],
          allocatedResources: { storage: 2Gi },
          allocatedResourceStatuses: { storage: ControllerResizeInProgress },
        }
    volume:
      metadata: { name: pvc-recorded }
      spec:
        {
          capacity: { storage: 1Gi },
          csi: { driver: recorded.csi.test, volumeHandle: pvc-recorded },
          accessModes: [ReadWriteOnce],
          claimRef: { kind: PersistentVolumeClaim, namespace: recorded, name: data-0, apiVersion: v1 },
          persistentVolumeReclaimPolicy: Retain,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status: { phase: Bound }
    pod:
      metadata: { name: data-0, namespace: recorded, labels: { app: db, csi-expander.dev/held: 'true' } }
      spec:
        {
          schedulingGates: [{ name: example.com/other }, { name: csi-expander.dev/expanding }],
          volumes: [{ name: v0, persistentVolumeClaim: { claimName: data-0 } }],
          containers: [{ name: app, image: app }],
        }
      status: { phase: Pending }
uncertain outcome:
  at: '2026-12-25T19:53:57.599Z'
  driver: {}
  objects:
    plugin:
      metadata: { name: recorded.csi.test }
      apiVersion: csi-expander.dev/v1alpha1
      kind: CSIPlugin
      spec:
        {
          endpoints: [unix:///csi/csi.sock],
          expansion: { maxHold: 10m, mode: Auto, timeout: 2m, whenInUse: Deny },
          healthTimeout: 30s,
          insecure: false,
          onHealthTimeout: Report,
        }
      status:
        {
          conditions:
            [
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: 1 of 1 instances are healthy.,
                observedGeneration: 1,
                reason: Healthy,
                status: 'True',
                type: Ready,
              },
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: No other resizer holds a Lease for this driver.,
                observedGeneration: 1,
                reason: NoLiveLease,
                status: 'False',
                type: OtherResizer,
              },
            ],
          expansionMode: Offline,
          healthyInstances: 1/1,
          instances:
            [
              {
                firstHealthyAt: '2026-12-25T19:53:56Z',
                name: unix:///csi/csi.sock,
                phase: Healthy,
                startedAt: '2026-12-25T19:53:56.208Z',
              },
            ],
          phase: Healthy,
        }
    class:
      metadata: { name: recorded.csi.test }
      provisioner: recorded.csi.test
      reclaimPolicy: Delete
      allowVolumeExpansion: true
      volumeBindingMode: Immediate
    claim:
      metadata: { name: data-0, namespace: recorded }
      spec:
        {
          accessModes: [ReadWriteOnce],
          resources: { requests: { storage: 3Gi } },
          volumeName: pvc-recorded,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status:
        {
          phase: Bound,
          accessModes: [ReadWriteOnce],
          capacity: { storage: 1Gi },
          conditions:
            [
              { type: Resizing, status: 'True', lastProbeTime: null, lastTransitionTime: '2026-12-25T19:53:57Z' },
              {
                type: csi-expander.dev/Retry,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                reason: Backoff,
                message: '{"reason":"Backoff","message":"The driver failed with DEADLINE_EXCEEDED: the script says so. If that goes on, see the driver''s log.","goal":"3221225472","cause":"DEADLINE_EXCEEDED","inUse":false,"failures":1,"notBefore":"2026-12-25T19:54:07.518Z"}',
              },
              {
                type: csi-expander.dev/Waiting,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                reason: Backoff,
                message: "The driver failed with DEADLINE_EXCEEDED: the script says so. If that goes on, see the driver's log. (Next try: 2026-12-25T19:54:07Z.)",
              },
            ],
          allocatedResources: { storage: 3Gi },
          allocatedResourceStatuses: { storage: ControllerResizeInProgress },
        }
    volume:
      metadata: { name: pvc-recorded }
      spec:
        {
          capacity: { storage: 1Gi },
          csi: { driver: recorded.csi.test, volumeHandle: pvc-recorded },
          accessModes: [ReadWriteOnce],
          claimRef: { kind: PersistentVolumeClaim, namespace: recorded, name: data-0, apiVersion: v1 },
          persistentVolumeReclaimPolicy: Retain,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status: { phase: Bound }
backoff:
  at: '2026-12-25T19:53:57.155Z'
  driver: {}
  objects:
    plugin:
      metadata: { name: recorded.csi.test }
      apiVersion: csi-expander.dev/v1alpha1
      kind: CSIPlugin
      spec:
        {
          endpoints: [unix:///csi/csi.sock],
          expansion: { maxHold: 10m, mode: Auto, timeout: 2m, whenInUse: Deny },
          healthTimeout: 30s,
          insecure: false,
          onHealthTimeout: Report,
        }
      status:
        {
          conditions:
            [
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: 1 of 1 instances are healthy.,
                observedGeneration: 1,
                reason: Healthy,
                status: 'True',
                type: Ready,
              },
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: No other resizer holds a Lease for this driver.,
                observedGeneration: 1,
                reason: NoLiveLease,
                status: 'False',
                type: OtherResizer,
              },
            ],
          expansionMode: Offline,
          healthyInstances: 1/1,
          instances:
            [
              {
                firstHealthyAt: '2026-12-25T19:53:56Z',
                name: unix:///csi/csi.sock,
                phase: Healthy,
                startedAt: '2026-12-25T19:53:56.119Z',
              },
            ],
          phase: Healthy,
        }
    class:
      metadata: { name: recorded.csi.test }
      provisioner: recorded.csi.test
      reclaimPolicy: Delete
      allowVolumeExpansion: true
      volumeBindingMode: Immediate
    claim:
      metadata: { name: data-0, namespace: recorded }
      spec:
        {
          accessModes: [ReadWriteOnce],
          resources: { requests: { storage: 2Gi } },
          volumeName: pvc-recorded,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status:
        {
          phase: Bound,
          accessModes: [ReadWriteOnce],
          capacity: { storage: 1Gi },
          conditions:
            [
              { type: Resizing, status: 'True', lastProbeTime: null, lastTransitionTime: '2026-12-25T19:53:56Z' },
              {
                type: ControllerResizeError,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                message: 'The driver failed with INTERNAL: the script says so',
              },
              {
                type: csi-expander.dev/Retry,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                reason: Backoff,
                message: '{"reason":"Backoff","message":"The driver failed with INTERNAL: the script says so. If that goes on, see the driver''s log.","goal":"2147483648","cause":"INTERNAL","ended":"2147483648","inUse":false,"failures":1,"notBefore":"2026-12-25T19:54:07.038Z"}',
              },
              {
                type: csi-expander.dev/HoldSpent,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                reason: DriverFailed,
                message: '{"request":"2147483648","holdAgain":""}',
              },
              {
                type: csi-expander.dev/Waiting,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                reason: Backoff,
                message: "The driver failed with INTERNAL: the script says so. If that goes on, see the driver's log. (Next try: 2026-12-25T19:54:07Z.)",
              },
            ],
          allocatedResources: { storage: 2Gi },
          allocatedResourceStatuses: { storage: ControllerResizeInProgress },
        }
    volume:
      metadata: { name: pvc-recorded }
      spec:
        {
          capacity: { storage: 1Gi },
          csi: { driver: recorded.csi.test, volumeHandle: pvc-recorded },
          accessModes: [ReadWriteOnce],
          claimRef: { kind: PersistentVolumeClaim, namespace: recorded, name: data-0, apiVersion: v1 },
          persistentVolumeReclaimPolicy: Retain,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status: { phase: Bound }
infeasible:
  at: '2026-12-25T19:53:57.415Z'
  driver: {}
  objects:
    plugin:
      metadata: { name: recorded.csi.test }
      apiVersion: csi-expander.dev/v1alpha1
      kind: CSIPlugin
      spec:
        {
          endpoints: [unix:///csi/csi.sock],
          expansion: { maxHold: 10m, mode: Auto, timeout: 2m, whenInUse: Deny },
          healthTimeout: 30s,
          insecure: false,
          onHealthTimeout: Report,
        }
      status:
        {
          conditions:
            [
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: 1 of 1 instances are healthy.,
                observedGeneration: 1,
                reason: Healthy,
                status: 'True',
                type: Ready,
              },
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: No other resizer holds a Lease for this driver.,
                observedGeneration: 1,
                reason: NoLiveLease,
                status: 'False',
                type: OtherResizer,
              },
            ],
          expansionMode: Offline,
          healthyInstances: 1/1,
          instances:
            [
              {
                firstHealthyAt: '2026-12-25T19:53:56Z',
                name: unix:///csi/csi.sock,
                phase: Healthy,
                startedAt: '2026-12-25T19:53:56.215Z',
              },
            ],
          phase: Healthy,
        }
    class:
      metadata: { name: recorded.csi.test }
      provisioner: recorded.csi.test
      reclaimPolicy: Delete
      allowVolumeExpansion: true
      volumeBindingMode: Immediate
    claim:
      metadata: { name: data-0, namespace: recorded }
      spec:
        {
          accessModes: [ReadWriteOnce],
          resources: { requests: { storage: 100Gi } },
          volumeName: pvc-recorded,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status:
        {
          phase: Bound,
          accessModes: [ReadWriteOnce],
          capacity: { storage: 1Gi },
          conditions:
            [
              { type: Resizing, status: 'True', lastProbeTime: null, lastTransitionTime: '2026-12-25T19:53:56Z' },
              {
                type: ControllerResizeError,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                message: 'The driver failed with OUT_OF_RANGE: the script says so',
              },
              {
                type: csi-expander.dev/Retry,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                reason: Infeasible,
                message: '{"reason":"Infeasible","message":"The driver cannot do this: OUT_OF_RANGE: the script says so. Lower the request to a size that it can do (above the claim''s capacity), and it is tried at once.","goal":"107374182400","cause":"OUT_OF_RANGE","ended":"107374182400","inUse":false,"failures":1,"notBefore":"2026-12-25T19:58:57.256Z"}',
              },
              {
                type: csi-expander.dev/HoldSpent,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                reason: DriverFailed,
                message: '{"request":"107374182400","holdAgain":""}',
              },
              {
                type: csi-expander.dev/Waiting,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                reason: Infeasible,
                message: "The driver cannot do this: OUT_OF_RANGE: the script says so. Lower the request to a size that it can do (above the claim's capacity), and it is tried at once. (Next try: 2026-12-25T19:58:57Z.)",
              },
            ],
          allocatedResources: { storage: 100Gi },
          allocatedResourceStatuses: { storage: ControllerResizeInfeasible },
        }
    volume:
      metadata: { name: pvc-recorded }
      spec:
        {
          capacity: { storage: 1Gi },
          csi: { driver: recorded.csi.test, volumeHandle: pvc-recorded },
          accessModes: [ReadWriteOnce],
          claimRef: { kind: PersistentVolumeClaim, namespace: recorded, name: data-0, apiVersion: v1 },
          persistentVolumeReclaimPolicy: Retain,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status: { phase: Bound }
refused in use:
  at: '2026-12-25T19:53:57.272Z'
  driver:
    advertises:
      - ONLINE
  objects:
    plugin:
      metadata: { name: recorded.csi.test }
      apiVersion: csi-expander.dev/v1alpha1
      kind: CSIPlugin
      spec:
        {
          endpoints: [unix:///csi/csi.sock],
          expansion: { maxHold: 10m, mode: Auto, timeout: 2m, whenInUse: Deny },
          healthTimeout: 30s,
          insecure: false,
          onHealthTimeout: Report,
        }
      status:
        {
          conditions:
            [
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: 1 of 1 instances are healthy.,
                observedGeneration: 1,
                reason: Healthy,
                status: 'True',
                type: Ready,
              },
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: No other resizer holds a Lease for this driver.,
                observedGeneration: 1,
                reason: NoLiveLease,
                status: 'False',
                type: OtherResizer,
              },
            ],
          expansionMode: Online,
          healthyInstances: 1/1,
          instances:
            [
              {
                firstHealthyAt: '2026-12-25T19:53:56Z',
                name: unix:///csi/csi.sock,
                phase: Healthy,
                startedAt: '2026-12-25T19:53:56.243Z',
              },
            ],
          phase: Healthy,
        }
    class:
      metadata: { name: recorded.csi.test }
      provisioner: recorded.csi.test
      reclaimPolicy: Delete
      allowVolumeExpansion: true
      volumeBindingMode: Immediate
    claim:
      metadata: { name: data-0, namespace: recorded, annotations: { csi-expander.dev/when-in-use: Defer } }
      spec:
        {
          accessModes: [ReadWriteOnce],
          resources: { requests: { storage: 2Gi } },
          volumeName: pvc-recorded,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status:
        {
          phase: Bound,
          accessModes: [ReadWriteOnce],
          capacity: { storage: 1Gi },
          conditions:
            [
              { type: Resizing, status: 'True', lastProbeTime: null, lastTransitionTime: '2026-12-25T19:53:57Z' },
              {
                type: ControllerResizeError,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                message: 'The driver failed with FAILED_PRECONDITION: the script says so',
              },
              {
                type: csi-expander.dev/Retry,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                reason: Backoff,
                message: '{"reason":"Backoff","message":"The driver failed with FAILED_PRECONDITION: the script says so. If that goes on, see the driver''s log.","goal":"2147483648","cause":"FAILED_PRECONDITION","ended":"2147483648","inUse":true,"failures":0,"notBefore":"1970-01-01T00:00:00.000Z"}',
              },
              {
                type: csi-expander.dev/RefusedInUse,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                reason: FailedPrecondition,
                message: '{"error":"FAILED_PRECONDITION: the script says so"}',
              },
              {
                type: csi-expander.dev/Waiting,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                reason: InUse,
                message: 'The driver recorded.csi.test only supports offline expansion of this volume (it refused while the volume was in use), and the volume is in use by pod app-0 on node node-1. Stop the pod, and start it again once the volume has grown: kubectl delete pod app-0 -n recorded',
              },
            ],
          allocatedResources: { storage: 2Gi },
          allocatedResourceStatuses: { storage: ControllerResizeInProgress },
        }
    volume:
      metadata: { name: pvc-recorded }
      spec:
        {
          capacity: { storage: 1Gi },
          csi: { driver: recorded.csi.test, volumeHandle: pvc-recorded },
          accessModes: [ReadWriteOnce],
          claimRef: { kind: PersistentVolumeClaim, namespace: recorded, name: data-0, apiVersion: v1 },
          persistentVolumeReclaimPolicy: Retain,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status: { phase: Bound }
    pod:
      metadata: { name: app-0, namespace: recorded }
      spec:
        {
          nodeName: node-1,
          volumes: [{ name: v0, persistentVolumeClaim: { claimName: data-0 } }],
          containers: [{ name: app, image: app }],
        }
      status: { phase: Running }
waiting for the node:
  at: '2026-12-25T19:53:57.503Z'
  driver:
    nodeExpansionRequired: true
  objects:
    plugin:
      metadata: { name: recorded.csi.test }
      apiVersion: csi-expander.dev/v1alpha1
      kind: CSIPlugin
      spec:
        {
          endpoints: [unix:///csi/csi.sock],
          expansion: { maxHold: 10m, mode: Auto, timeout: 2m, whenInUse: Deny },
          healthTimeout: 30s,
          insecure: false,
          onHealthTimeout: Report,
        }
      status:
        {
          conditions:
            [
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: 1 of 1 instances are healthy.,
                observedGeneration: 1,
                reason: Healthy,
                status: 'True',
                type: Ready,
              },
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: No other resizer holds a Lease for this driver.,
                observedGeneration: 1,
                reason: NoLiveLease,
                status: 'False',
                type: OtherResizer,
              },
            ],
          expansionMode: Offline,
          healthyInstances: 1/1,
          instances:
            [
              {
                firstHealthyAt: '2026-12-25T19:53:56Z',
                name: unix:///csi/csi.sock,
                phase: Healthy,
                startedAt: '2026-12-25T19:53:56.260Z',
              },
            ],
          phase: Healthy,
        }
    class:
      metadata: { name: recorded.csi.test }
      provisioner: recorded.csi.test
      reclaimPolicy: Delete
      allowVolumeExpansion: true
      volumeBindingMode: Immediate
    claim:
      metadata: { name: data-0, namespace: recorded }
      spec:
        {
          accessModes: [ReadWriteOnce],
          resources: { requests: { storage: 2Gi } },
          volumeName: pvc-recorded,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status:
        {
          phase: Bound,
          accessModes: [ReadWriteOnce],
          capacity: { storage: 1Gi },
          conditions:
            [
              {
                type: FileSystemResizePending,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                message: The volume has grown. Its file system grows when a pod that uses the claim runs.,
              },
            ],
          allocatedResources: { storage: 2Gi },
          allocatedResourceStatuses: { storage: NodeResizePending },
        }
    volume:
      metadata: { name: pvc-recorded, annotations: { volume.alpha.kubernetes.io/pre-resize-capacity: 1Gi } }
      spec:
        {
          capacity: { storage: 2Gi },
          csi: { driver: recorded.csi.test, volumeHandle: pvc-recorded },
          accessModes: [ReadWriteOnce],
          claimRef: { kind: PersistentVolumeClaim, namespace: recorded, name: data-0, apiVersion: v1 },
          persistentVolumeReclaimPolicy: Retain,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status: { phase: Bound }
held:
  at: '2026-12-25T19:53:57.717Z'
  driver: {}
  objects:
    plugin:
      metadata: { name: recorded.csi.test }
      apiVersion: csi-expander.dev/v1alpha1
      kind: CSIPlugin
      spec:
        {
          endpoints: [unix:///csi/csi.sock],
          expansion: { maxHold: 10m, mode: Auto, timeout: 2m, whenInUse: Deny },
          healthTimeout: 30s,
          insecure: false,
          onHealthTimeout: Report,
        }
      status:
        {
          conditions:
            [
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: 1 of 1 instances are healthy.,
                observedGeneration: 1,
                reason: Healthy,
                status: 'True',
                type: Ready,
              },
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: No other resizer holds a Lease for this driver.,
                observedGeneration: 1,
                reason: NoLiveLease,
                status: 'False',
                type: OtherResizer,
              },
            ],
          expansionMode: Offline,
          healthyInstances: 1/1,
          instances:
            [
              {
                firstHealthyAt: '2026-12-25T19:53:56Z',
                name: unix:///csi/csi.sock,
                phase: Healthy,
                startedAt: '2026-12-25T19:53:56.237Z',
              },
            ],
          phase: Healthy,
        }
    class:
      metadata: { name: recorded.csi.test }
      provisioner: recorded.csi.test
      reclaimPolicy: Delete
      allowVolumeExpansion: true
      volumeBindingMode: Immediate
    claim:
      metadata: { name: data-0, namespace: recorded, annotations: { csi-expander.dev/when-in-use: Defer } }
      spec:
        {
          accessModes: [ReadWriteOnce],
          resources: { requests: { storage: 2Gi } },
          volumeName: pvc-recorded,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status:
        {
          phase: Bound,
          accessModes: [ReadWriteOnce],
          capacity: { storage: 1Gi },
          conditions:
            [
              {
                type: csi-expander.dev/Waiting,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                reason: Attached,
                message: 'The driver recorded.csi.test only supports offline expansion, and the volume is in use by VolumeAttachment csi-recorded on node node-1. No pod uses it, so it should detach soon; if it does not, see: kubectl describe volumeattachment csi-recorded',
              },
            ],
        }
    volume:
      metadata: { name: pvc-recorded }
      spec:
        {
          capacity: { storage: 1Gi },
          csi: { driver: recorded.csi.test, volumeHandle: pvc-recorded },
          accessModes: [ReadWriteOnce],
          claimRef: { kind: PersistentVolumeClaim, namespace: recorded, name: data-0, apiVersion: v1 },
          persistentVolumeReclaimPolicy: Retain,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status: { phase: Bound }
    attachment:
      metadata: { name: csi-recorded }
      spec: { attacher: recorded.csi.test, source: { persistentVolumeName: pvc-recorded }, nodeName: node-1 }
      status: { attached: true }
    pod:
      metadata: { name: data-0, namespace: recorded, labels: { app: db, csi-expander.dev/held: 'true' } }
      spec:
        {
          schedulingGates: [{ name: example.com/other }, { name: csi-expander.dev/expanding }],
          volumes: [{ name: v0, persistentVolumeClaim: { claimName: data-0 } }],
          containers: [{ name: app, image: app }],
        }
      status: { phase: Pending }
held, guard-only:
  at: '2026-12-25T19:53:57.322Z'
  driver: {}
  objects:
    plugin:
      metadata: { name: recorded.csi.test }
      apiVersion: csi-expander.dev/v1alpha1
      kind: CSIPlugin
      spec:
        {
          expansion: { maxHold: 10m, mode: Offline, timeout: 2m, whenInUse: Deny },
          healthTimeout: 30s,
          insecure: false,
          onHealthTimeout: Report,
        }
      status:
        {
          conditions:
            [
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: Admission and holds are on; the driver's own resizer makes the calls.,
                observedGeneration: 1,
                reason: GuardOnly,
                status: 'True',
                type: Ready,
              },
            ],
          phase: Healthy,
        }
    class:
      metadata: { name: recorded.csi.test }
      provisioner: recorded.csi.test
      reclaimPolicy: Delete
      allowVolumeExpansion: true
      volumeBindingMode: Immediate
    claim:
      metadata: { name: data-0, namespace: recorded, annotations: { csi-expander.dev/when-in-use: Defer } }
      spec:
        {
          accessModes: [ReadWriteOnce],
          resources: { requests: { storage: 2Gi } },
          volumeName: pvc-recorded,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status:
        {
          phase: Bound,
          accessModes: [ReadWriteOnce],
          capacity: { storage: 1Gi },
          conditions:
            [
              {
                type: csi-expander.dev/Waiting,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:56Z',
                reason: Attached,
                message: 'The driver recorded.csi.test only supports offline expansion, and the volume is in use by VolumeAttachment csi-recorded on node node-1. No pod uses it, so it should detach soon; if it does not, see: kubectl describe volumeattachment csi-recorded',
              },
            ],
        }
    volume:
      metadata: { name: pvc-recorded }
      spec:
        {
          capacity: { storage: 1Gi },
          csi: { driver: recorded.csi.test, volumeHandle: pvc-recorded },
          accessModes: [ReadWriteOnce],
          claimRef: { kind: PersistentVolumeClaim, namespace: recorded, name: data-0, apiVersion: v1 },
          persistentVolumeReclaimPolicy: Retain,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status: { phase: Bound }
    attachment:
      metadata: { name: csi-recorded }
      spec: { attacher: recorded.csi.test, source: { persistentVolumeName: pvc-recorded }, nodeName: node-1 }
      status: { attached: true }
    pod:
      metadata: { name: data-0, namespace: recorded, labels: { app: db, csi-expander.dev/held: 'true' } }
      spec:
        {
          schedulingGates: [{ name: example.com/other }, { name: csi-expander.dev/expanding }],
          volumes: [{ name: v0, persistentVolumeClaim: { claimName: data-0 } }],
          containers: [{ name: app, image: app }],
        }
      status: { phase: Pending }
held briefly:
  at: '2026-12-25T19:53:57.511Z'
  driver: {}
  objects:
    plugin:
      metadata: { name: recorded.csi.test }
      apiVersion: csi-expander.dev/v1alpha1
      kind: CSIPlugin
      spec:
        {
          endpoints: [unix:///csi/csi.sock],
          expansion: { maxHold: 10s, mode: Auto, timeout: 2m, whenInUse: Deny },
          healthTimeout: 30s,
          insecure: false,
          onHealthTimeout: Report,
        }
      status:
        {
          conditions:
            [
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: 1 of 1 instances are healthy.,
                observedGeneration: 1,
                reason: Healthy,
                status: 'True',
                type: Ready,
              },
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: No other resizer holds a Lease for this driver.,
                observedGeneration: 1,
                reason: NoLiveLease,
                status: 'False',
                type: OtherResizer,
              },
            ],
          expansionMode: Offline,
          healthyInstances: 1/1,
          instances:
            [
              {
                firstHealthyAt: '2026-12-25T19:53:56Z',
                name: unix:///csi/csi.sock,
                phase: Healthy,
                startedAt: '2026-12-25T19:53:56.232Z',
              },
            ],
          phase: Healthy,
        }
    class:
      metadata: { name: recorded.csi.test }
      provisioner: recorded.csi.test
      reclaimPolicy: Delete
      allowVolumeExpansion: true
      volumeBindingMode: Immediate
    claim:
      metadata: { name: data-0, namespace: recorded, annotations: { csi-expander.dev/when-in-use: Defer } }
      spec:
        {
          accessModes: [ReadWriteOnce],
          resources: { requests: { storage: 2Gi } },
          volumeName: pvc-recorded,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status:
        {
          phase: Bound,
          accessModes: [ReadWriteOnce],
          capacity: { storage: 1Gi },
          conditions:
            [
              {
                type: csi-expander.dev/Waiting,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                reason: Attached,
                message: 'The driver recorded.csi.test only supports offline expansion, and the volume is in use by VolumeAttachment csi-recorded on node node-1. No pod uses it, so it should detach soon; if it does not, see: kubectl describe volumeattachment csi-recorded',
              },
            ],
        }
    volume:
      metadata: { name: pvc-recorded }
      spec:
        {
          capacity: { storage: 1Gi },
          csi: { driver: recorded.csi.test, volumeHandle: pvc-recorded },
          accessModes: [ReadWriteOnce],
          claimRef: { kind: PersistentVolumeClaim, namespace: recorded, name: data-0, apiVersion: v1 },
          persistentVolumeReclaimPolicy: Retain,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status: { phase: Bound }
    attachment:
      metadata: { name: csi-recorded }
      spec: { attacher: recorded.csi.test, source: { persistentVolumeName: pvc-recorded }, nodeName: node-1 }
      status: { attached: true }
    pod:
      metadata: { name: data-0, namespace: recorded, labels: { app: db, csi-expander.dev/held: 'true' } }
      spec:
        {
          schedulingGates: [{ name: example.com/other }, { name: csi-expander.dev/expanding }],
          volumes: [{ name: v0, persistentVolumeClaim: { claimName: data-0 } }],
          containers: [{ name: app, image: app }],
        }
      status: { phase: Pending }
hold expired:
  at: '2026-12-25T19:53:59.632Z'
  driver: {}
  objects:
    plugin:
      metadata: { name: recorded.csi.test }
      apiVersion: csi-expander.dev/v1alpha1
      kind: CSIPlugin
      spec:
        {
          endpoints: [unix:///csi/csi.sock],
          expansion: { maxHold: 2s, mode: Auto, timeout: 2m, whenInUse: Deny },
          healthTimeout: 30s,
          insecure: false,
          onHealthTimeout: Report,
        }
      status:
        {
          conditions:
            [
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: 1 of 1 instances are healthy.,
                observedGeneration: 1,
                reason: Healthy,
                status: 'True',
                type: Ready,
              },
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: No other resizer holds a Lease for this driver.,
                observedGeneration: 1,
                reason: NoLiveLease,
                status: 'False',
                type: OtherResizer,
              },
            ],
          expansionMode: Offline,
          healthyInstances: 1/1,
          instances:
            [
              {
                firstHealthyAt: '2026-12-25T19:53:56Z',
                name: unix:///csi/csi.sock,
                phase: Healthy,
                startedAt: '2026-12-25T19:53:56.244Z',
              },
            ],
          phase: Healthy,
        }
    class:
      metadata: { name: recorded.csi.test }
      provisioner: recorded.csi.test
      reclaimPolicy: Delete
      allowVolumeExpansion: true
      volumeBindingMode: Immediate
    claim:
      metadata: { name: data-0, namespace: recorded, annotations: { csi-expander.dev/when-in-use: Defer } }
      spec:
        {
          accessModes: [ReadWriteOnce],
          resources: { requests: { storage: 2Gi } },
          volumeName: pvc-recorded,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status:
        {
          phase: Bound,
          accessModes: [ReadWriteOnce],
          capacity: { storage: 1Gi },
          conditions:
            [
              {
                type: csi-expander.dev/Waiting,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:57Z',
                reason: Attached,
                message: 'The driver recorded.csi.test only supports offline expansion, and the volume is in use by VolumeAttachment csi-recorded on node node-1. No pod uses it, so it should detach soon; if it does not, see: kubectl describe volumeattachment csi-recorded',
              },
              {
                type: csi-expander.dev/HoldSpent,
                status: 'True',
                lastProbeTime: null,
                lastTransitionTime: '2026-12-25T19:53:59Z',
                reason: Expired,
                message: '{"request":"2147483648","holdAgain":""}',
              },
            ],
        }
    volume:
      metadata: { name: pvc-recorded }
      spec:
        {
          capacity: { storage: 1Gi },
          csi: { driver: recorded.csi.test, volumeHandle: pvc-recorded },
          accessModes: [ReadWriteOnce],
          claimRef: { kind: PersistentVolumeClaim, namespace: recorded, name: data-0, apiVersion: v1 },
          persistentVolumeReclaimPolicy: Retain,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status: { phase: Bound }
    attachment:
      metadata: { name: csi-recorded }
      spec: { attacher: recorded.csi.test, source: { persistentVolumeName: pvc-recorded }, nodeName: node-1 }
      status: { attached: true }
killed resize:
  at: '2026-12-25T19:53:57.870Z'
  driver: {}
  objects:
    plugin:
      metadata: { name: recorded.csi.test }
      apiVersion: csi-expander.dev/v1alpha1
      kind: CSIPlugin
      spec:
        {
          endpoints: [unix:///csi/csi.sock],
          expansion: { maxHold: 10m, mode: Auto, timeout: 2m, whenInUse: Deny },
          healthTimeout: 30s,
          insecure: false,
          onHealthTimeout: Report,
        }
      status:
        {
          conditions:
            [
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: 1 of 1 instances are healthy.,
                observedGeneration: 1,
                reason: Healthy,
                status: 'True',
                type: Ready,
              },
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: No other resizer holds a Lease for this driver.,
                observedGeneration: 1,
                reason: NoLiveLease,
                status: 'False',
                type: OtherResizer,
              },
            ],
          expansionMode: Offline,
          healthyInstances: 1/1,
          instances:
            [
              {
                firstHealthyAt: '2026-12-25T19:53:56Z',
                name: unix:///csi/csi.sock,
                phase: Healthy,
                startedAt: '2026-12-25T19:53:56.235Z',
              },
            ],
          phase: Healthy,
        }
    class:
      metadata: { name: recorded.csi.test }
      provisioner: recorded.csi.test
      reclaimPolicy: Delete
      allowVolumeExpansion: true
      volumeBindingMode: Immediate
    claim:
      metadata:
        {
          name: data-0,
          namespace: recorded,
          annotations: { csi-expander.dev/when-in-use: Defer, csi-expander.dev/when-in-use-before: Deny },
        }
      kind: PersistentVolumeClaim
      apiVersion: v1
      spec:
        {
          accessModes: [ReadWriteOnce],
          resources: { requests: { storage: 2Gi } },
          volumeName: pvc-recorded,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status: { phase: Bound, accessModes: [ReadWriteOnce], capacity: { storage: 1Gi } }
    volume:
      metadata: { name: pvc-recorded }
      spec:
        {
          capacity: { storage: 1Gi },
          csi: { driver: recorded.csi.test, volumeHandle: pvc-recorded },
          accessModes: [ReadWriteOnce],
          claimRef: { kind: PersistentVolumeClaim, namespace: recorded, name: data-0, apiVersion: v1 },
          persistentVolumeReclaimPolicy: Retain,
          storageClassName: recorded.csi.test,
          volumeMode: Filesystem,
        }
      status: { phase: Bound }
    pod:
      metadata: { name: app-0, namespace: recorded }
      kind: Pod
      apiVersion: v1
      spec:
        {
          nodeName: node-1,
          volumes: [{ name: v0, persistentVolumeClaim: { claimName: data-0 } }],
          containers: [{ name: app, image: app }],
        }
      status: { phase: Running }
every setting:
  at: '2026-12-25T19:53:56.288Z'
  driver: {}
  objects:
    plugin:
      metadata: { name: recorded.csi.test }
      apiVersion: csi-expander.dev/v1alpha1
      kind: CSIPlugin
      spec:
        {
          expansion:
            {
              deferFor: [system:serviceaccount:db:operator],
              extraModifyMetadata: true,
              maxHold: 1h30m,
              mode: AttachedOnly,
              offlineWhenCrossing: 0.5Ti,
              timeout: 4m,
              whenInUse: Defer,
            },
          healthTimeout: 5m,
          insecure: true,
          onHealthTimeout: RestartPod,
          pods:
            {
              container: driver,
              namespace: recorded,
              port: 9811,
              selector: { matchExpressions: [{ key: tier, operator: In, values: [a] }], matchLabels: { app: csi } },
            },
        }
      status:
        {
          conditions:
            [
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: 'recorded.csi.test has 5m to become healthy; so far: no pod in namespace recorded matches app=csi,tier in (a).',
                observedGeneration: 1,
                reason: Starting,
                status: 'False',
                type: Ready,
              },
              {
                lastTransitionTime: '2026-12-25T19:53:56Z',
                message: No other resizer holds a Lease for this driver.,
                observedGeneration: 1,
                reason: NoLiveLease,
                status: 'False',
                type: OtherResizer,
              },
            ],
          healthyInstances: 0/0,
          instances:
            [
              {
                cause: NoPods,
                message: 'no pod in namespace recorded matches app=csi,tier in (a)',
                name: recorded.csi.test,
                phase: Starting,
                startedAt: '2026-12-25T19:53:56.147Z',
              },
            ],
          phase: Starting,
        }
