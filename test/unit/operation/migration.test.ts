import assert from 'node:assert/strict';
import test from 'ava';
import fc from 'fast-check';
import { NEXT_ANNOTATION, TURN_ANNOTATION } from '../../../lib/api/names.ts';
import { OPERATIONS } from '../../../lib/api/volume-operation.ts';
import { LEASES } from '../../../lib/kube/objects.ts';
import { migrateTurns } from '../../../lib/operation/migration.ts';
import { decide } from '../../../lib/operation/steps.ts';
import { View } from '../../../lib/operation/view.ts';
import { assertPrintable, damaged, int, optional, SIZE, timeNear } from '../../support/inputs.ts';
import { ANY_TEXT, SETTINGS } from '../../support/properties.ts';
import { CLOSED, DOWN, GI, GROWN, HELD, LEAVING, NOW, operation, rollout } from '../../support/replicas.ts';
import { secondsFromNow, waiting } from '../../support/replicas.ts';

// Written out, because claims in clusters carry exactly this.
const STORED =
  '{"owner":"volumesize/db","phase":"Evicting","podUID":"db-2","wasUp":true,"marks":true,"failures":1,"size":"2Gi","since":"2029-12-31T23:59:55.000Z"}';
const SINCE = secondsFromNow(-5);
const changed = (fields) => JSON.stringify({ ...JSON.parse(STORED), ...fields });
const markFor = (seconds) => JSON.stringify({ size: '2Gi', expires: secondsFromNow(seconds) });

/** What becomes of this turn on replica 2: the operation, the claim's annotations, and the holder of the Lease. */
async function migrate(turn, { mark, claim, pod = { metadata: { resourceVersion: '7' } }, ...world } = {}) {
  const annotations = { [TURN_ANNOTATION]: turn, [NEXT_ANNOTATION]: mark };
  const read = rollout({ ...world, 2: { pod, claim: { ...claim, metadata: { annotations } } } });
  const lease = {
    metadata: { name: 'csi-expander-turn-statefulset-db' },
    spec: { holderIdentity: 'volumesize/db for claim data-db-2', leaseDurationSeconds: 30, renewTime: SINCE },
  };
  const written = {};
  const cluster = {
    clock: { now: () => NOW },
    get: async ({ kind }) => (kind === 'Lease' ? lease : world.unlisted),
    each: () => [lease],
    create: async (resource, object) => (written[resource === OPERATIONS ? 'operation' : 'other'] = object),
    patch: async (resource, _, { metadata, spec }) =>
      Object.assign(
        written,
        resource === LEASES ? { holder: spec.holderIdentity } : { annotations: metadata.annotations },
      ),
  };
  return { again: await migrateTurns(cluster, read.snapshot), written, read };
}

test('a turn becomes an operation, which gets its Lease before the turn goes', async (t) => {
  const { again, written } = await migrate(STORED);
  t.deepEqual(Object.keys(written), ['operation', 'holder', 'annotations']);
  t.like(written.operation.spec, {
    requestedBy: { source: 'VolumeSize', volumeSize: 'db' },
    pod: { name: 'db-2', uid: 'db-2', wasUp: true },
    claims: [{ name: 'data-db-2', from: '1Gi', size: '2Gi', failures: 1 }],
  });
  t.is(written.holder, `volumeoperation/${written.operation.metadata.name}`);
  t.deepEqual([written.annotations, again], [{ [TURN_ANNOTATION]: null }, NOW]);
  t.is((await migrate(STORED, { pod: HELD })).written.operation.metadata.name, written.operation.metadata.name);
});

for (const [phase, world, status] of [
  ['Marked', {}, { phase: 'Running', step: 'Hold', podVersion: undefined, evictionTime: undefined }],
  ['Evicting', {}, { phase: 'Running', step: 'Evict', podVersion: '7', evictionTime: SINCE }],
  ['Withdrawing', {}, { phase: 'Running', step: 'Evict', podVersion: '7', evictionTime: SINCE }],
  ['Growing', { pod: HELD }, { step: 'Expand', podVersion: undefined, evictionTime: SINCE, growthTime: undefined }],
  ['Starting', { pod: HELD }, { step: 'Start', growthTime: secondsFromNow(0) }],
  ['Failed', {}, { phase: 'Failed', reason: 'GrowthFailed', completionTime: SINCE }],
] as const) {
  test(`the status of a turn that was ${phase}`, async (t) => {
    t.like((await migrate(changed({ phase }), world)).written.operation.status, status);
  });
}

const RESIZE = { owner: 'resize pvc/data-db-2 2Gi' };
const FAILED = { phase: 'Failed', operation: 'op' };
const REMOVED = { annotations: { [TURN_ANNOTATION]: null } };

for (const [title, fields, world, expected] of [
  ['a running resize keeps its turn', RESIZE, { mark: markFor(40) }, {}],
  [
    'one that has died evicts nothing',
    RESIZE,
    { mark: markFor(20) },
    { annotations: { ...REMOVED.annotations, [NEXT_ANNOTATION]: null } },
  ],
  ['a failed turn stays as long as its operation', FAILED, { operations: [operation({ phase: 'Failed' })] }, {}],
  ['it stays if that was created after the list', FAILED, { unlisted: operation() }, {}],
  ['it goes with that', FAILED, {}, REMOVED],
  ['it goes if its claim has grown after all', { phase: 'Failed' }, { claim: GROWN }, REMOVED],
  ['it goes if it was to be retried', { phase: 'Failed', until: secondsFromNow(60) }, {}, REMOVED],
  ['an unknown phase is left alone', { phase: 'constructor' }, {}, {}],
  ['so is a size that is none', { size: '-1' }, {}, {}],
] as const) {
  test(title, async (t) => void t.deepEqual((await migrate(changed(fields), world)).written, expected));
}

test('a turn whose pod is down is finished for any owner, and names only a VolumeSize that can exist', async (t) => {
  for (const owner of [RESIZE.owner, 'volumesize/../x']) {
    const { spec } = (await migrate(changed({ owner }), { pod: HELD })).written.operation;
    t.deepEqual(spec.requestedBy, { source: 'Resize', volumeSize: undefined });
  }
});

/** A record needs most of its fields to be right, or no rule ever looks at the rest. */
const mostly = (usual, other) => fc.oneof({ weight: 4, arbitrary: fc.constant(usual) }, other);

const TURN = damaged({
  owner: mostly('volumesize/db', ANY_TEXT),
  size: mostly('2Gi', SIZE),
  phase: fc.oneof(fc.constant('Evicting'), fc.constantFrom('Marked', 'Withdrawing', 'Growing', 'Starting', 'Failed')),
  since: mostly(SINCE, timeNear(NOW)),
  podUID: mostly('db-2', fc.constantFrom('db-0', 'gone')),
  wasUp: fc.boolean(),
  failures: mostly(0, fc.integer()),
  reason: fc.constantFrom('GrowthFailed', 'constructor'),
  message: ANY_TEXT,
  until: optional(timeNear(NOW)),
});

async function holdsOften(t, inputs, check) {
  let met = 0;
  await fc.assert(
    fc.asyncProperty(inputs, async (input) => void (met += Number(await check(input)))),
    SETTINGS,
  );
  t.true(met > SETTINGS.numRuns / 20, `${met}`);
}

test('whatever a tenant writes there is no turn, or makes an operation that can be stored', (t) => {
  const field = fc.tuple(fc.constantFrom(...Object.keys(JSON.parse(STORED)), 'reason', 'message'), fc.jsonValue());
  const texts = fc.oneof(
    fc.string(),
    fc.json(),
    TURN,
    field.map(([key, value]) => changed({ [key]: value })),
  );
  return holdsOften(t, texts, async (text) => {
    const { operation: made } = (await migrate(text)).written;
    if (!made) return false;
    assert.match(made.metadata.name, /^[a-z0-9][-a-z0-9]{0,251}[a-z0-9]$/);
    assertPrintable(made.status.message);
    assert.match(made.status.evictionTime ?? made.status.completionTime ?? SINCE, /^\d{4}-\d\d-\d\dT/);
    assert.ok(Number.isInteger(made.spec.claims[0].failures ?? 0) && typeof made.spec.pod.wasUp === 'boolean');
    return true;
  });
});

test('a forged turn evicts no ready pod while another is down or the window is closed, and raises no request past the size', (t) => {
  const inputs = fc.record({
    turn: TURN,
    mark: fc.oneof(int(-30, 120).map(markFor), fc.constant(markFor(45)), ANY_TEXT),
    pod: fc.oneof(fc.constant({}), fc.constantFrom(DOWN, LEAVING, HELD, null)),
    answer: mostly('Marked', fc.constant('InUse')),
    hazard: fc.constantFrom({ 1: { pod: DOWN } }, { spec: CLOSED }),
  });
  return holdsOften(t, inputs, async ({ turn, mark, pod, answer, hazard }) => {
    const { written, read } = await migrate(turn, { ...hazard, mark, pod, claim: { conditions: [waiting(answer)] } });
    if (written.operation?.status.phase !== 'Running') return false;
    const seen = new View({}, written.operation, read.snapshot).seenOf(written.operation);
    const { outcome } = decide({ ...seen, now: NOW, isFresh: true, hasLeases: true, review: read });
    if (outcome.kind === 'Evict') assert.equal(outcome.pod.status.conditions[0].status, 'False');
    if (outcome.kind === 'Wait') assertPrintable(outcome.why.message);
    if (outcome.kind === 'Raise' && seen.operation.spec.requestedBy.volumeSize)
      assert.equal(outcome.replica.size, 2n * GI);
    return true;
  });
});
