import test from 'ava';
import { whyNotStopPod } from '../../../../lib/volume/rollout/checks.ts';
import { approval, CLOSED, CONTAINER, CRASHED, DOWN, GROWN, LEAVING, NOW, LEADER } from '../../../support/replicas.ts';
import { OFFLINE, ON_NODE, operation, UNREADY } from '../../../support/replicas.ts';
import { record, rollout, secondsFromNow, SELECTOR, volumeSize, walSize } from '../../../support/replicas.ts';

const NEW_REVISION = { status: { updateRevision: 'two' } };
const ON_DELETE = { ...NEW_REVISION, updateStrategy: { type: 'OnDelete' } };
const NEW_IMAGE = { template: { spec: { containers: [{ ...CONTAINER, image: 'db:2' }] } } };
const PARALLEL = { podManagementPolicy: 'Parallel' };
const starting = (readyFor) => ({ 1: { pod: { ready: false, readyFor, status: { containerStatuses: [] } } } });
const annotated = (annotations, fields) => ({ 1: { pod: { metadata: { annotations }, ...fields } } });
const STAY = { 'karpenter.sh/do-not-disrupt': 'true' };
const vault = (...containers) => ({ 1: { pod: { labels: { 'vault-sealed': 'false' }, spec: { containers } } } });
const unprobed = (readyFor, spec) => ({ 2: { pod: { readyFor, spec: { containers: [{ name: 'db' }], ...spec } } } });
const SETTLE = { restarts: { settle: '30s' } };
const UNPLANNED = approval({ fields: { mayEvict: false } });
const OPERATORS = { set: null, spec: { target: SELECTOR } };
const failed = (fields = {}) => operation({ name: 'failed', phase: 'Failed', reason: 'GrowthFailed', ...fields });
const later = (fields) => operation({ startTime: secondsFromNow(1), ...fields });
const paused = (seconds) =>
  operation({ phase: 'Cancelled', reason: 'ExpanderSilent', retryTime: secondsFromNow(seconds) });
/** The pod of another program, which was evicted and has no successor yet. */
const cutShort = (seconds) => ({
  operations: [operation({ phase: 'Cancelled', claims: ['cache'], evictionTime: secondsFromNow(-seconds) })],
});
const LOST = { operations: [operation({ phase: 'Succeeded', reason: 'PodMissing' })] };
const resizerSaid = (message, spec?, isInTree = true, claim = {}) => ({
  spec,
  expansion: { ...OFFLINE, guardOnly: true, isInTree },
  1: { claim: { request: '2Gi', conditions: [{ type: 'ControllerResizeError', message }], ...claim } },
});

/** Why pod db-1 must not stop, and for how many seconds if that is known. */
const ROWS = {
  'all is well': [{}],
  'an eviction was not in the plan': [{ spec: UNPLANNED }, 'NotPlanned'],
  'the driver refused an online call': [
    { spec: UNPLANNED, 1: { claim: { request: '2Gi', conditions: [record('RefusedInUse', {})] } } },
    'NotPlanned',
  ],
  'it is suspended': [{ spec: { suspend: true } }, 'Suspended'],
  'a VolumeSize with another kind of target is': [
    { others: [volumeSize('o', { target: SELECTOR, suspend: true })] },
    'Suspended',
  ],
  'resize waits for neither that nor a window': [
    { spec: approval(), others: [volumeSize('o', { suspend: true, ...CLOSED })] },
  ],
  'its approval lapses with the pod': [
    { spec: approval(), others: [volumeSize('o', CLOSED)], 1: { pod: { metadata: { uid: 'new' } } } },
    'WindowClosed',
    3600,
  ],

  'an operation has failed at this size': [{ operations: [failed()] }, 'GrowthFailed'],
  'that holds back an unready pod too': [{ operations: [failed()], 1: { pod: DOWN } }, 'GrowthFailed'],
  "another VolumeSize's has failed, at its own size": [
    { 2: { wal: {} }, others: [walSize({ size: '3Gi' })], operations: [failed({ claims: ['wal-db-2'], size: '3Gi' })] },
    'GrowthFailed',
  ],
  'its VolumeSize has gone, and the request stands': [
    { 2: { wal: { request: '3Gi' } }, operations: [failed({ claims: ['wal-db-2'], size: '3Gi' })] },
    'GrowthFailed',
  ],
  'it failed at another size': [{ operations: [failed({ size: '3Gi' })] }],
  'its claim has grown after all': [{ operations: [failed()], 2: { claim: GROWN } }],
  'its claim has been replaced': [{ operations: [failed()], 2: { claim: { metadata: { uid: 'new' } } } }],
  'resize retries it': [{ operations: [failed()], spec: approval({ retries: ['failed'] }) }],
  'it failed after the plan': [{ operations: [failed()], spec: approval({ retries: ['earlier'] }) }, 'GrowthFailed'],
  'a retry came to nothing': [{ operations: [failed(), later({ phase: 'Cancelled' })] }, 'GrowthFailed'],
  'an operation has been cancelled by a fault': [{ operations: [paused(9)] }, 'ExpanderSilent', 9],
  'its pause is over': [{ operations: [paused(-1)] }],

  "the driver's own resizer has been refused, and can be woken": [resizerSaid('code = FailedPrecondition', {}, false)],
  'it would not repeat an impossible size': [
    resizerSaid('OutOfRange', {}, false, { allocatedResourceStatuses: { storage: 'ControllerResizeInfeasible' } }),
    'ResizerFailed',
  ],
  'it has been refused an in-tree volume': [resizerSaid('code = FailedPrecondition'), 'ResizerRefused'],
  'an old release has only begun': [
    resizerSaid('', {}, true, { conditions: [{ type: 'Resizing' }] }),
    'ResizerRefused',
  ],
  'it is known to try again': [resizerSaid('code = FailedPrecondition', approval({ resizerRetries: true }))],
  'it has failed with another code': [resizerSaid('Internal'), 'ResizerFailed'],
  'a person may accept its backoff': [resizerSaid('Internal', approval())],
  'an earlier growth waits for the kubelet': [{ spec: { size: '3Gi' }, 1: { claim: ON_NODE } }, 'FileSystemPending'],

  'another operation has the application': [{ operations: [operation({ claims: ['logs'] })] }, 'AnotherTurn'],
  'it has yet to clean up': [
    { operations: [operation({ phase: 'Succeeded', metadata: operation().metadata })] },
    'AnotherTurn',
  ],
  'it has another application': [
    { operations: [operation({ claims: ['logs'], spec: { leases: [{ name: 'web' }] } })] },
  ],
  'it restarts no pod': [{ operations: [operation({ spec: { pod: undefined } })] }],
  "an operator's pod has stayed away": [{ ...OPERATORS, ...LOST, 2: { pod: null } }, 'PodMissing'],
  'it has come after all': [{ ...OPERATORS, ...LOST }],
  'a restart was cut short, and its pod is not back': [cutShort(40), 'PeerDown', 260],
  'that pod has had its time': [cutShort(300)],

  'a rolling update has pods left': [{ set: NEW_REVISION }, 'UpdateInProgress'],
  'it is starting': [starting(299), 'PodStarting', 1],
  'it has been starting for five minutes': [starting(300)],
  'its volume is being deleted': [{ expansion: { ...OFFLINE, isDeleted: true }, 1: { pod: CRASHED } }, 'BeingDeleted'],
  'a replica has yet to be scaled down': [{ set: { replicas: 2 } }, 'ScalingDown'],
  'that may be waiting for a crashed pod': [{ set: { replicas: 2 }, 1: { pod: CRASHED } }],
  'it has begun': [{ set: { replicas: 2 }, 1: { pod: CRASHED }, 2: { pod: LEAVING } }, 'ScalingDown'],
  'the set has yet to see its new spec': [{ set: { status: { observedGeneration: 0 } } }, 'UpdateInProgress'],
  'a partition keeps the pods as they are': [
    { set: { ...NEW_REVISION, updateStrategy: { rollingUpdate: { partition: 3 } } } },
  ],
  'under OnDelete the pod would change': [{ set: ON_DELETE }, 'RevisionWouldChange'],
  'a person may accept that': [{ set: ON_DELETE, spec: approval() }],
  'a pod that is down would change too': [{ set: NEW_REVISION, 1: { pod: DOWN } }, 'RevisionWouldChange'],
  'a crashed one is rescued into an update': [{ set: { ...NEW_REVISION, ...NEW_IMAGE }, 1: { pod: CRASHED } }],
  'but not into an image on which the update has halted': [
    {
      set: { ...NEW_REVISION, ...NEW_IMAGE },
      1: { pod: CRASHED },
      2: { pod: { ...CRASHED, labels: { 'controller-revision-hash': 'two' } } },
    },
    'RevisionWouldChange',
  ],
  'under OnDelete too': [{ set: ON_DELETE, 1: { pod: CRASHED } }],
  'but not into a new image': [{ set: { ...ON_DELETE, ...NEW_IMAGE }, 1: { pod: CRASHED } }, 'RevisionWouldChange'],

  'it asks not to be disrupted': [annotated(STAY), 'DoNotDisrupt'],
  'a person may override that': [{ ...annotated(STAY), spec: approval() }],
  'so does a crash': [annotated(STAY, CRASHED)],
  'it would come back sealed': [vault(CONTAINER), 'NeedsPerson'],
  'its image says so': [{ 1: { pod: { spec: { containers: [{ image: 'hashicorp/vault:1' }] } } } }, 'NeedsPerson'],
  "Vault's agent is no Vault": [{ 1: { pod: { spec: { containers: [CONTAINER, { image: 'hashicorp/vault:1' }] } } } }],
  'it unseals itself': [vault({ ...CONTAINER, env: [{ name: 'VAULT_SEAL_TYPE' }] })],
  'its owner says so': [
    annotated({ 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'true' }, { labels: { 'vault-sealed': 'false' } }),
  ],

  'a peer is down': [{ 2: { pod: DOWN } }, 'PeerDown'],
  'a peer has no probe': [unprobed(2), 'PeerDown', 29],
  'it has run for thirty seconds': [unprobed(31)],
  'it has a readiness gate': [unprobed(2, { readinessGates: [{}] })],
  'it has just failed a probe, and a peer is down': [{ 1: { pod: UNREADY }, 2: { pod: DOWN } }, 'PeerDown', 295],
  'a crashed pod waits for no peer': [{ set: PARALLEL, 0: { pod: null }, 1: { pod: CRASHED }, 2: { pod: CRASHED } }],
  'a peer has no pod': [{ 2: { pod: null } }, 'PeerDown'],
  'the set wants two billion replicas': [{ set: { replicas: 2e9 }, spec: { target: SELECTOR } }, 'PeerDown'],
  'a peer is between two crashes': [{ 2: { pod: { restartCount: 9, readyFor: 2 } } }, 'PeerDown', 29],
  'a peer has yet to reach minReadySeconds': [
    { set: { minReadySeconds: 5 }, 2: { pod: { readyFor: 2 } } },
    'PeerDown',
    4,
  ],
  "an operator's claim has no pod": [
    { ...OPERATORS, 2: { claim: { metadata: { ownerReferences: [{ name: 'db', controller: true }] } }, pod: null } },
    'PeerDown',
  ],
  'with a selector, an instance whose claim is unbound is down': [
    { ...OPERATORS, 2: { claim: { phase: 'Pending' }, pod: null } },
    'PeerDown',
  ],
  'a peer has yet to settle': [{ spec: SETTLE, 2: { pod: { readyFor: 29 } } }, 'Settling', 2],
  'a peer has settled': [{ spec: SETTLE, 2: { pod: { readyFor: 31 } } }],
  'it is the leader, and a follower is left': [{ 1: LEADER, 2: { claim: GROWN } }, 'LeaderLast'],
  'it is the leader, and alone is left': [{ 0: { claim: GROWN }, 1: LEADER, 2: { claim: GROWN } }],

  'an unready pod would not be made again': [{ 0: { pod: DOWN }, 1: { pod: DOWN } }, 'OrderedReady'],
  'under Parallel it would': [{ set: PARALLEL, 0: { pod: DOWN }, 1: { pod: DOWN } }],
  'a higher one does not keep it away': [{ 1: { pod: DOWN }, 2: { pod: DOWN } }],
  'the window is closed': [{ spec: CLOSED }, 'WindowClosed', 3600],
  'a pod that is down needs no window': [{ spec: CLOSED, 1: { pod: DOWN } }],
  'one that has just failed a probe does': [{ spec: CLOSED, 1: { pod: UNREADY } }, 'WindowClosed', 295],
  'a crashed one is bound by suspend': [{ spec: { suspend: true }, 1: { pod: CRASHED } }, 'Suspended'],
};

for (const [title, [world, reason, seconds]] of Object.entries(ROWS)) {
  test(title, (t) => {
    const read = rollout(world);
    const replica = read.replicas[1];
    const why = whyNotStopPod({ pod: replica.pods[0], replica }, read);
    t.deepEqual([why?.reason, why?.until], [reason, seconds && NOW + seconds * 1000]);
  });
}
