// Each row is a held pod and its claims, run through the real controller: every write and event must be expected.
import test from 'ava';
import { Registry } from 'prom-client';
import { readRecord } from '../../../lib/api/records.ts';
import { HoldController } from '../../../lib/hold/controller.ts';
import { CLAIMS, PODS } from '../../../lib/kube/objects.ts';
import { at, DELETED, facts, marked, NOW, POD, STORED, waiting } from '../../support/facts.ts';

const lock = (seconds, fields = {}) => ({
  stored: [['Lock', JSON.stringify({ token: 't', expires: at(seconds), ...fields })]],
});
const plugin = (status) => ({ plugin: { ...facts().plugin, status } });
const SPENT = { stored: [STORED.spent] };
const calling = (...more) => ({
  phase: 'ControllerResizeInProgress',
  conditions: [{ ...waiting('OtherResizer'), lastTransitionTime: at(-900) }, ...more],
});
const failedAgo = (seconds) => calling({ type: 'ControllerResizeError', lastTransitionTime: at(-seconds) });
const IN_TURN = {
  ...marked(),
  conditions: [{ ...waiting('Marked'), lastTransitionTime: at(-900) }, { type: 'Resizing' }],
};
/** A resizer before 1.12 has dropped our condition. */
const ALONE = { conditions: [{ type: 'Resizing', lastTransitionTime: at(-10) }] };
/** An error that began before the hold, and has come again. */
const repeated = (message = 'Internal') => [{ firstTimestamp: at(-1000), lastTimestamp: at(-9), message }];

async function review({ age = 10, owner, users = [], events = [], isAttached }, ...claims) {
  const managed = claims.map((claim, index) => facts({ ...claim, metadata: { name: `c${index}`, ...claim.metadata } }));
  const pod = {
    metadata: {
      name: 'db-0',
      namespace: 'shop',
      creationTimestamp: at(-age),
      labels: { 'csi-expander.dev/held': 'true' },
      ownerReferences: owner && [{ kind: owner }],
    },
    spec: { schedulingGates: [{ name: 'csi-expander.dev/expanding' }] },
  };
  const effects: string[] = [];
  const cluster = {
    get: async () => pod,
    async *each() {
      yield* events;
    },
    async patch(resource, { name }, patch) {
      if (resource === PODS) return effects.push('lift');
      const spent = patch.status.conditions.find(({ type }) => type.endsWith('HoldSpent'));
      return effects.push(`spend ${name} ${spent.reason}${readRecord(patch, 'HoldSpent').liftedAt ? ' lifted' : ''}`);
    },
  };
  const observer = {
    claims: async () => managed.map(({ claim }) => claim),
    managed: async (claim) => managed.find((each) => each.claim === claim && each.plugin),
    pods: async () => users,
    use: async () => ({ kind: isAttached ? 'Attachments' : 'Free' }),
  };
  const registry = new Registry();
  const recorder = { record: (_, __, { type, reason }) => effects.push(`${type} ${reason}`) };
  const controller = new HoldController({ cluster, observer, recorder, registry, clock: { now: () => NOW } });
  const result = await controller.reconcile(pod.metadata);
  const [lifted] = (await registry.getSingleMetric('csi_expander_holds_lifted_total').get()).values;
  return [...effects, result === 'Done' ? lifted.labels.reason : `again in ${(result.requeueAt - NOW) / 1000}s`];
}

const kept = (seconds, ...before) => [...before, 'Normal HeldForExpansion', `again in ${seconds}s`];
const lifted = (why, ...before) => [
  ...before,
  'lift',
  `${/Nothing|NotOffline/.test(why) ? 'Normal' : 'Warning'} HoldLifted`,
  why,
];

for (const [title, pod, claims, expected] of [
  ['a claim waits to grow', {}, [{}], kept(1)],
  ['a long hold is polled less often', { age: 300 }, [{}], kept(5)],
  ['but its end is met', { age: 598 }, [{}], kept(2)],
  ['a mark', {}, [{ ...marked(), request: '1Gi' }], kept(1)],
  ['a mark has expired', {}, [{ ...marked(-1), request: '1Gi' }], lifted('NothingPending')],
  [
    'only the kubelet is left',
    {},
    [{ allocated: '3Gi', phase: 'NodeResizePending', volume: 3n }],
    lifted('NothingPending'),
  ],
  ['one of two claims has grown', {}, [{ request: '1Gi' }, {}], kept(1)],
  ['the claim is deleted', {}, [DELETED], lifted('NothingPending')],
  ['the plugin is deleted', {}, [{ plugin: null }], lifted('NothingPending')],
  ['the mode is online', {}, [plugin({ expansionMode: 'Online' })], lifted('NotOffline')],
  ['the class has gone', {}, [{ policy: { unreadable: {} } }], lifted('CannotGrow')],
  [
    'the driver is unhealthy',
    {},
    [plugin({ expansionMode: 'Offline', phase: 'Unhealthy' })],
    lifted('PluginUnhealthy'),
  ],
  [
    'its health is stale',
    {},
    [
      {
        plugin: {
          spec: { ...facts().plugin.spec, endpoints: [] },
          status: { ...facts().plugin.status, staleTime: at(0) },
        },
      },
    ],
    lifted('HealthUnknown'),
  ],
  ['the old pod is ending', { users: [{ ...POD, terminatingAt: NOW }] }, [{}], kept(1)],
  ['another pod stays', { users: [POD] }, [{}], lifted('Shared')],
  ['the hold is spent', {}, [SPENT], lifted('Spent', 'spend c0 DriverFailed lifted')],
  [
    'maxHold has passed',
    { age: 600 },
    [{}, {}],
    lifted('Expired', 'spend c0 Expired lifted', 'spend c1 Expired lifted'),
  ],
  ['a call outlasts maxHold', { age: 600 }, [lock(60), {}], kept(1, 'spend c0 Expired', 'spend c1 Expired')],
  ['a call with no plugin', { age: 9000 }, [{ ...lock(60), plugin: null }], kept(1)],
  ['a call, for a Job', { owner: 'Job' }, [lock(60)], kept(1)],
  ['no call, for a Job', { owner: 'Job' }, [{}], lifted('NothingPending')],
  ['an online call', {}, [{ ...lock(60, { offline: false }), plugin: null }], lifted('NothingPending')],
  [
    'an offline call, and the mode has changed',
    {},
    [{ ...lock(60, { offline: true }), ...plugin({ expansionMode: 'Online' }) }],
    kept(1),
  ],
  ['a lock from a fast clock may guard a call', { age: 725 }, [lock(3600)], kept(1, 'spend c0 Expired')],
  ['but not for longer than one', { age: 726 }, [lock(3600)], lifted('Expired', 'spend c0 Expired lifted')],
  ["another resizer's call outlasts maxHold", { age: 719 }, [calling()], kept(1)],
  ['but not by more than the timeout', { age: 720 }, [calling()], lifted('Expired', 'spend c0 Expired lifted')],
  ['another resizer has just failed', { age: 20 }, [failedAgo(7)], kept(2)],
  ['and has had a few more tries', { age: 20 }, [failedAgo(8)], lifted('DriverFailed', 'spend c0 DriverFailed lifted')],
  [
    'it says so only in an event',
    { age: 20, events: repeated() },
    [calling()],
    lifted('DriverFailed', 'spend c0 DriverFailed lifted'),
  ],
  ['under a mark, that is left to the operation', { age: 20, events: repeated() }, [IN_TURN], kept(2)],
  ['but it extends no hold', { age: 600, events: repeated() }, [IN_TURN], lifted('Expired', 'spend c0 Expired lifted')],
  ['as a call that timed out does', { age: 600, events: repeated('code = DeadlineExceeded') }, [IN_TURN], kept(1)],
  [
    'a call on an attached volume extends none',
    { age: 600, isAttached: true },
    [calling()],
    lifted('Expired', 'spend c0 Expired lifted'),
  ],
  [
    'an old resizer has failed',
    { age: 20, events: repeated() },
    [ALONE],
    lifted('DriverFailed', 'spend c0 DriverFailed lifted'),
  ],
  ['the volume has yet to detach', { age: 20, events: repeated(), isAttached: true }, [ALONE], kept(2)],
  [
    'its refusal may be from before the detach',
    { age: 20, events: repeated('code = FailedPrecondition') },
    [ALONE],
    kept(2),
  ],
  [
    'a later one is not',
    { age: 70, events: repeated('code = FailedPrecondition') },
    [ALONE],
    lifted('DriverFailed', 'spend c0 DriverFailed lifted'),
  ],
  [
    'it makes no call while the pod exists',
    { age: 20, events: repeated('volume is currently in-use'), isAttached: true },
    [ALONE],
    lifted('DriverFailed', 'spend c0 DriverFailed lifted'),
  ],
  ['it failed before the hold', { age: 20 }, [failedAgo(30)], kept(2)],
] as const) {
  test(`a held pod: ${title}`, async (t) => t.deepEqual(await review(pod, ...claims), expected));
}

test('a watched claim concerns the held pods that name it, and costs no request', async (t) => {
  const controller = new HoldController({ registry: new Registry() }, { watchesClaims: true });
  const change = (kind, name, object?) =>
    controller.keysFor({ kind, ref: { namespace: 'shop', name }, object, watched: true });
  const pod = (name, labels) => ({
    metadata: { namespace: 'shop', name, labels },
    spec: { volumes: [{ persistentVolumeClaim: { claimName: `data-${name}` } }] },
  });
  t.deepEqual(await change(PODS.kind, 'running', pod('running', {})), []);
  t.like(await change(PODS.kind, 'held', pod('held', { 'csi-expander.dev/held': 'true' })), [{ name: 'held' }]);
  t.like(await change(CLAIMS.kind, 'data-held'), [{ name: 'held' }]);
  t.deepEqual(await change(CLAIMS.kind, 'data-running'), []);
});
