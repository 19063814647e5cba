import test from 'ava';
import { decide } from '../../../../lib/volume/rollout/decide.ts';
import { isSettled, statusOf, summaryOf } from '../../../../lib/volumesize/status.ts';
import { facts, GI, ONLINE } from '../../../support/replicas.ts';

const VOLUME_SIZE = {
  metadata: { name: 'db', namespace: 'shop', generation: 2 },
  spec: { target: { kind: 'StatefulSet', name: 'db' }, size: '2Gi' },
};
const GROWN = { claim: { request: '2Gi', capacity: '2Gi' } };
const statusFor = (all, volumeSize = VOLUME_SIZE) => statusOf(volumeSize, decide(all), all);

test('for 1,000 claims it counts them all, stays small, and lists first those that need attention', (t) => {
  const replicas = Array.from({ length: 1000 }, (_, at) => (at === 700 ? { claim: { request: '2Gi' } } : GROWN));
  const status = statusFor(facts({ each: replicas, expansion: ONLINE }));
  t.like(status, { progress: '999/1000', states: { Grown: 999, Growing: 1 }, claims: [{ name: 'data-db-700' }] });
  t.true(JSON.stringify(status).length < 2000);
});

test('it is ready for the generation that it has seen, and keeps what others have written', (t) => {
  const status = statusFor(facts({ count: 1, 0: GROWN }), { ...VOLUME_SIZE, status: { auto: { size: '1Gi' } } });
  t.like(status, { auto: { size: '1Gi' }, conditions: [{ status: 'True', reason: 'Grown', observedGeneration: 2 }] });
  t.like(summaryOf({ ...VOLUME_SIZE, status }), { ready: true, state: 'Grown' });
  const changed = { ...VOLUME_SIZE, metadata: { generation: 3 }, status };
  t.like(summaryOf(changed), { ready: false, state: 'Pending' });
});

test('it is settled only if a step would change nothing', (t) => {
  const grown = facts({ count: 1, 0: GROWN });
  const ready = { ...VOLUME_SIZE, status: statusFor(grown) };
  t.true(isSettled(ready, grown));
  t.false(isSettled({ ...ready, metadata: { generation: 3 } }, grown), 'its spec has changed');
  t.false(isSettled(ready, facts({ count: 2, 0: GROWN, expansion: undefined })), 'a small replica has come');
  t.false(isSettled(ready, facts({ each: [GROWN, GROWN] })), 'a large one has come');
  t.false(isSettled(ready, facts({ count: 1, 0: { ...GROWN, turn: { phase: 'Starting' } } })), 'a turn is left');
});

test("a size below every claim's is met, and says that nothing shrinks", (t) => {
  const status = statusFor(facts({ count: 1, rollout: { size: GI }, 0: GROWN }));
  t.like(status.conditions[0], { status: 'True', reason: 'AlreadyLarger' });
});
