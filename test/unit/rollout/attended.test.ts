import test from 'ava';
import { ApiError, ConnectionError } from '../../../lib/kube/errors.ts';
import { carryOut } from '../../../lib/cli/resize/follow.ts';

/** How a run with a timeout of a minute ends when every read fails so, and how long it waited. */
async function runWith(error) {
  let now = 0;
  const clock = { now: () => now, sleep: async (milliseconds) => void (now += milliseconds) };
  const fail = () => {
    throw error;
  };
  const rollout = { namespace: 'shop', target: { kind: 'StatefulSet', name: 'db' }, owner: 'resize' };
  const audience = { timeouts: { Growth: 60_000 }, signal: new AbortController().signal, onWait() {} };
  const ended = await carryOut({ clock, get: fail, each: fail }, { rollout, steps: [] }, audience).catch(
    (cause) => cause,
  );
  return { ended, waited: now };
}

test('an outage or throttling is waited for until the timeout', async (t) => {
  for (const error of [new ConnectionError('reset'), new ApiError(429, { message: 'slow down' })]) {
    const { ended, waited } = await runWith(error);
    t.is(ended.message, `timed out after 1m waiting for the API server (${error.message})`);
    t.true(waited >= 60_000);
  }
});

test('a bug or a refusal ends the run at once, as it is', async (t) => {
  for (const error of [new TypeError('x is undefined'), new ApiError(403, { message: 'forbidden' })])
    t.deepEqual(await runWith(error), { ended: error, waited: 0 });
});
