import test from 'ava';
import { createLogger } from '../../../lib/util/log.ts';
import { Queue } from '../../../lib/runtime/queue.ts';
import { VirtualClock } from '../../support/virtual-clock.ts';

const log = createLogger('test', 'silent');
const key = (id: string, urgent = false) => ({ namespace: id.split('/')[0], name: id.split('/')[1], urgent });
const keys = (namespace: string, count: number) => Array.from({ length: count }, (_, at) => key(`${namespace}/${at}`));

/** `began` has "namespace/name@seconds" for each call of `note`, which by default is the start of a second's work. */
function newQueue(options = {}, reconcile = async ({ note, clock }) => (note(), await clock.sleep(1000), 'Done')) {
  const [clock, stopping, began] = [new VirtualClock(), new AbortController(), [] as string[]];
  const start = clock.now();
  const controller = {
    reconcile({ namespace, name }, request) {
      const note = (what = '') => began.push(`${namespace}/${name}${what}@${Math.floor((clock.now() - start) / 1000)}`);
      return reconcile({ note, clock, request, count: began.length });
    },
  };
  return { queue: new Queue(controller, { clock, log, signal: stopping.signal, ...options }), clock, began, stopping };
}

test('a key is reconciled once however often it is added, and once more if it is added meanwhile', async (t) => {
  const { queue, clock, began } = newQueue();
  for (let copy = 0; copy < 5; copy++) queue.add(key('a/1'));
  await clock.advance(500);
  for (let copy = 0; copy < 5; copy++) queue.add(key('a/1'));
  await clock.advance(60_000);
  t.deepEqual(began, ['a/1@0', 'a/1@1']);
});

test('a key comes again at its time, or sooner if it is added', async (t) => {
  const { queue, clock, began } = newQueue(
    {},
    async ({ note, count }) => (note(), count < 2 ? { requeueAt: clock.now() + 10_000 } : 'Done'),
  );
  queue.add(key('a/1'));
  await clock.advance(3000);
  queue.add(key('a/1'));
  await clock.advance(60_000);
  t.deepEqual(began, ['a/1@0', 'a/1@3', 'a/1@13']);
});

test('failures back off with jitter up to a limit, and never give up', async (t) => {
  const times: number[] = [];
  const { queue, clock } = newQueue({}, async () => {
    times.push(clock.now());
    throw new Error('no');
  });
  queue.add(key('a/1'));
  await clock.advance(600_000);
  const gaps = times.slice(1).map((time, at) => time - times[at]);
  gaps.forEach((gap, at) => {
    const full = Math.min(250 * 2 ** at, 30_000);
    t.true(gap >= full / 2 && gap <= full + 1, `gap ${at}: ${gap}`);
  });
  t.true(new Set(gaps.slice(8)).size > 10);
});

test('urgent keys go first, namespaces take turns, and none gets more than half the workers', async (t) => {
  const { queue, clock, began } = newQueue({ workers: 2 });
  for (const each of [...keys('a', 4), ...keys('b', 2), ...keys('c', 2)]) queue.add(each);
  await clock.advance(500);
  queue.add(key('a/3', true));
  await clock.advance(60_000);
  t.deepEqual(began, ['a/0@0', 'b/0@0', 'a/3@1', 'b/1@1', 'c/0@2', 'a/1@2', 'c/1@3', 'a/2@3']);
});

const calls =
  (seconds: number, options = { patient: true }) =>
  async ({ note, clock, request }) => {
    if (!(await request.enterPool('driver', options))) return (note(' gave up'), 'Done');
    note();
    await clock.sleep(seconds * 1000);
    return 'Done';
  };

test("a pool's work takes no worker, and its reserve lets a neighbour or a held pod past a flood", async (t) => {
  const { queue, clock, began } = newQueue({ workers: 2, poolSize: 16 }, calls(60));
  for (const each of keys('a', 140)) queue.add(each);
  await clock.advance(5000);
  t.is(began.length, 14);
  for (const each of [key('a/139', true), ...keys('b', 2)]) queue.add(each);
  await clock.advance(1000);
  t.deepEqual(began.slice(14), ['a/139@5', 'b/0@5']);
  await clock.advance(3_600_000);
  t.is(new Set(began.map((entry) => entry.split('@')[0])).size, 142);
});

test('a namespace that calls all its keys urgent keeps no neighbour from its turn', async (t) => {
  const { queue, clock, began } = newQueue({ poolSize: 16 }, calls(60));
  for (const each of keys('a', 140)) queue.add({ ...each, urgent: true });
  await clock.advance(5000);
  for (const each of keys('b', 4)) queue.add(each);
  await clock.advance(60_000);
  t.deepEqual(
    began.filter((entry) => entry.startsWith('b')),
    ['b/0@5', 'b/1@60', 'b/2@60', 'b/3@60'],
  );
});

test('a key gives up on a pool that is slow, and not on one that is merely long', async (t) => {
  const [slow, quick] = [60, 1].map((seconds) => newQueue({ poolSize: 1 }, calls(seconds, {})));
  for (const { queue, clock } of [slow, quick]) {
    for (const each of keys('a', 6)) queue.add(each);
    await clock.advance(10_000);
  }
  t.deepEqual(slow.began.slice(0, 2), ['a/0@0', 'a/1 gave up@3']);
  t.deepEqual(quick.began, ['a/0@0', 'a/1@1', 'a/2@2', 'a/3@3', 'a/4@4', 'a/5@5']);
});

test("an event's request stays for a key that is due soon, and the next request relieves it", async (t) => {
  const { queue, clock, began } = newQueue(
    { longestWait: 25_000 },
    async ({ note }) => (note(), { requeueAt: clock.now() + 10_000 }),
  );
  const answered: string[] = [];
  const send = (name) =>
    queue.process([key('a/1')], clock.now() + 600_000).then(() => answered.push(`${name} after ${began.length}`));
  void send('first');
  await clock.advance(15_000);
  void send('second');
  await clock.advance(600_000);
  t.deepEqual(began, ['a/1@0', 'a/1@10', 'a/1@15', 'a/1@25', 'a/1@35']);
  t.regex(answered.join(), /^first after [23],second after 5$/);
});

test("an event's failure goes to its sender, after the rest of its keys", async (t) => {
  const { queue, clock, began } = newQueue({}, async ({ note, count }) => {
    note();
    if (count === 0) throw new Error('no');
    await clock.sleep(5000);
    return (note(' done'), 'Done');
  });
  const failure = t
    .throwsAsync(queue.process(keys('a', 2), clock.now() + 600_000), { message: 'no' })
    .then(() => [...began]);
  await clock.advance(60_000);
  t.deepEqual(await failure, ['a/0@0', 'a/1@0', 'a/1 done@5']);
});

test('on a stop the work under way ends, nothing else begins, and waiting senders are told', async (t) => {
  const { queue, clock, began, stopping } = newQueue({ workers: 1 });
  queue.add(key('a/1'));
  queue.add(key('a/2'));
  const sender = t.throwsAsync(queue.process([key('a/3')], clock.now() + 600_000), { message: /stopping/ });
  await clock.advance(500);
  stopping.abort();
  await Promise.all([sender, queue.drained(), clock.advance(60_000)]);
  t.deepEqual(began, ['a/1@0']);
});
