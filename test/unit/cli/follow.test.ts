import test from 'ava';
import { ApiError, ConnectionError } from '../../../lib/kube/errors.ts';
import { carryOut } from '../../../lib/cli/resize/follow.ts';
import { claim } from '../../support/replicas.ts';

/** How a run with a timeout of a minute ends when every read fails so, and how long it waited. */
function runWith(error) {
  return run(() => {
    throw error;
  });
}

/** The same when its VolumeSize shows each of these reasons for so many seconds, and then one that ends any run. */
function runThrough(...phases) {
  return run((now, stored) => {
    let end = 0;
    const [reason] = phases.find(([, seconds]) => now < (end += seconds * 1000)) ?? ['GrowthFailed'];
    return { ...stored, status: { conditions: [{ type: 'Ready', status: 'False', reason, message: reason }] } };
  });
}

async function run(read) {
  let now = 0;
  let stored;
  const clock = { now: () => now, sleep: async (milliseconds) => void (now += milliseconds) };
  const get = () => read(now, stored);
  const plan = {
    namespace: 'shop',
    target: { kind: 'StatefulSet', name: 'db' },
    size: 2n ** 31n,
    approval: { timeout: '1m', readyTimeout: '1m', claims: [] },
    steps: [{ replica: { claim: claim() }, method: { kind: 'Evict' } }],
  };
  const cluster = { clock, get, each: get, list: async () => [], create: async (_, object) => (stored = object) };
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

for (const [title, phases, ending] of [
  ['a line for the driver counts towards no timeout', [['DriverBusy', 600]], /^GrowthFailed/],
  ['any other wait does', [['PodStarting', 600]], /^timed out/],
  [
    'a set that is being replaced is waited for',
    [
      ['BeingDeleted', 2],
      ['TargetNotFound', 2],
      ['CannotRestart', 2],
    ],
    /^GrowthFailed/,
  ],
  ['one that stays away is not', [['TargetNotFound', 10]], /^TargetNotFound/],
] as const) {
  test(title, async (t) => t.regex((await runThrough(...phases)).ended.message, ending));
}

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
