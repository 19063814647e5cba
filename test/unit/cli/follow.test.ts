import test from 'ava';
import { ApiError, ConnectionError } from '../../../lib/kube/errors.ts';
import { carryOut } from '../../../lib/cli/resize/follow.ts';
import { claim } from '../../support/replicas.ts';

/** How a run with a timeout of a minute ends when every read fails so, and how long it waited. */
async function runWith(error) {
  let now = 0;
  const clock = { now: () => now, sleep: async (milliseconds) => void (now += milliseconds) };
  const fail = () => {
    throw error;
  };
  const plan = {
    namespace: 'shop',
    target: { kind: 'StatefulSet', name: 'db' },
    size: 2n ** 31n,
    approval: { timeout: '1m', readyTimeout: '1m', claims: [] },
    steps: [{ replica: { claim: claim() }, method: { kind: 'Evict' } }],
  };
  const cluster = { clock, get: fail, each: fail, list: async () => [], create: async (_, object) => object };
  const ended = await carryOut(
    cluster,
    plan,
    { waiting() {}, pollInterval: () => 500 },
    new AbortController().signal,
  ).catch((cause) => cause);
  return { ended, waited: now };
}

test('an outage or throttling is waited for until the timeout, and work that cannot be called off is named', async (t) => {
  for (const error of [new ConnectionError('reset'), new ApiError(429, { message: 'slow down' })]) {
    const { ended, waited } = await runWith(error);
    const [cause, outlook] = ended.message.split('\n');
    t.is(cause, `timed out after 1m: waiting for the API server (${error.message})`);
    t.regex(outlook, /goes on in the cluster.*: kubectl delete volumesize resize-db-\w+ -n shop$/);
    t.true(waited >= 60_000);
  }
});

test('a refusal ends the run at once, and so does a bug, which keeps its stack', async (t) => {
  const [bug, refusal] = [new TypeError('x is undefined'), new ApiError(403, { message: 'forbidden' })];
  for (const [error, text] of [
    [bug, bug.stack],
    [refusal, 'forbidden'],
  ]) {
    const { ended, waited } = await runWith(error);
    t.deepEqual([ended.message.startsWith(`${text}\n`), waited], [true, 0]);
  }
});
