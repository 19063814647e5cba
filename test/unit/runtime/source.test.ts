import { once } from 'node:events';
import http from 'node:http';
import test from 'ava';
import { VOLUME_SIZES } from '../../../lib/api/volume-size.ts';
import { forwardTo } from '../../../lib/runtime/source.ts';
import { VirtualClock } from '../../support/virtual-clock.ts';

const KEY = { namespace: 'shop', name: 'db' };
const DUE = { due: true, next: 'Done' };

/** The seconds at which the sink gets the key, which is reconciled at once and then whenever that is asked for. */
async function sendsOf(t, { changesAt = [0], schedule = () => DUE, receipt = () => '', status = 202 }) {
  const clock = new VirtualClock();
  const start = clock.now();
  const seconds = () => (clock.now() - start) / 1000;
  const sends = [];
  const sink = http.createServer((_, response) => {
    sends.push(seconds());
    response.writeHead(status, { connection: 'close' }).end();
  });
  await once(sink.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => sink.close());
  const router = {
    resource: VOLUME_SIZES,
    keysFor: () => [KEY],
    schedule: () => schedule(seconds(), (at) => ({ requeueAt: start + at * 1000 })),
    receiptOf: () => receipt(seconds()),
  };
  const controller = forwardTo(new URL(`http://127.0.0.1:${sink.address().port}`), router, clock);
  for (;;) {
    if (changesAt.includes(seconds())) await controller.keysFor({});
    const result = await controller.reconcile(KEY, {});
    if (result === 'Done') return sends;
    await clock.advance(result.requeueAt - clock.now());
  }
}

for (const [title, world, expected] of [
  ['a change is repeated with doubling pauses, and then left to the sweep', {}, [0, 5, 15, 35, 75, 155]],
  ['a sweep is not repeated', { changesAt: [] }, [0]],
  ['a key that is not due is not sent', { schedule: () => ({ ...DUE, due: false }) }, []],
  ['the repeats end when it is no longer due', { schedule: (now) => ({ ...DUE, due: now < 10 }) }, [0, 5]],
  ['there are none for what only waits', { schedule: () => ({ ...DUE, once: true }) }, [0]],
  ['they end when the function has answered', { receipt: (now) => `${now > 10}` }, [0, 5]],
  ['another change begins them again', { changesAt: [0, 15] }, [0, 5, 15, 20, 30, 50, 90, 170]],
  [
    'the event for a time that the router has named is repeated too',
    { changesAt: [], schedule: (now, at) => (now < 600 ? { due: false, next: at(600) } : DUE) },
    [600, 605, 615, 635, 675, 755],
  ],
  [
    'a key that the router keeps asking for is sent each time, answered or not',
    { receipt: (now) => `${now}`, schedule: (now, at) => ({ due: now < 20, next: now < 20 ? at(now + 5) : 'Done' }) },
    [0, 5, 10, 15],
  ],
] as const) {
  test(title, async (t) => void t.deepEqual(await sendsOf(t, world), expected));
}

test('an event that the sink refuses is a failure, for the queue to retry', async (t) => {
  await t.throwsAsync(sendsOf(t, { status: 503 }), { message: /503/ });
});
