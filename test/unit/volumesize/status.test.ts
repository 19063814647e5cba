import test from 'ava';
import { isSettled, statusOf, summaryOf } from '../../../lib/volumesize/status.ts';
import { actionFor, GROWN as GROWN_CLAIM, ONLINE, OUR_RAISE, rollout } from '../../support/replicas.ts';

const GROWN = { claim: GROWN_CLAIM };
const statusFor = (world) => {
  const read = rollout(world);
  return statusOf(read.volumeSize, actionFor(read), read);
};

test('for 1,000 claims it counts them all, stays small, and lists first those that need attention', (t) => {
  const replicas = Array.from({ length: 1000 }, (_, at) => (at === 700 ? { claim: { request: '2Gi' } } : GROWN));
  const status = statusFor({ each: replicas, expansion: ONLINE });
  t.like(status, { progress: '999/1000', states: { Grown: 999, Growing: 1 }, claims: [{ name: 'data-db-700' }] });
  t.true(JSON.stringify(status).length < 2000);
});

test('it is ready for the generation that it has seen, and keeps what others have written', (t) => {
  const world = { each: [GROWN], metadata: { generation: 2 }, status: { auto: { size: '1Gi' } } };
  const [status, { volumeSize }] = [statusFor(world), rollout(world)];
  t.like(status, { auto: { size: '1Gi' }, conditions: [{ status: 'True', reason: 'Grown', observedGeneration: 2 }] });
  t.like(summaryOf({ ...volumeSize, status }), { ready: true, state: 'Grown' });
  const changed = { ...volumeSize, metadata: { generation: 3 }, status };
  t.like(summaryOf(changed), { ready: false, state: 'Pending' });
});

test('it is settled only if a step would change nothing', (t) => {
  const status = statusFor({ each: [GROWN] });
  const settled = (world) => isSettled(rollout({ each: [GROWN], status, ...world }));
  t.true(settled({}));
  t.false(settled({ metadata: { generation: 3 } }), 'its spec has changed');
  t.false(settled({ each: [GROWN, {}] }), 'a small replica has come');
  t.false(settled({ each: [GROWN, GROWN] }), 'a large one has come');
  t.false(settled({ each: [{ claim: { ...GROWN_CLAIM, metadata: OUR_RAISE } }] }), 'we still own a request');
});

test("a size below every claim's is met, and says that nothing shrinks", (t) => {
  const status = statusFor({ each: [GROWN], spec: { size: '1Gi' } });
  t.like(status.conditions[0], { status: 'True', reason: 'AlreadyLarger' });
});

test('figures that usage has not confirmed for an hour are marked stale', (t) => {
  const auto = { used: '4%', reason: 'BelowThreshold', time: '2029-12-31T22:59:00Z' };
  const status = statusFor({ each: [GROWN], spec: { auto: { limit: '9Gi' } }, status: { auto } });
  t.like(status.auto, { reason: 'Stale', used: undefined });
  t.false(isSettled(rollout({ each: [GROWN], status: { ...status, auto } })));
  t.true(isSettled(rollout({ each: [GROWN], status })));
});
