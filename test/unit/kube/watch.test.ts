import { EventEmitter, on, setMaxListeners } from 'node:events';
import test, { type ExecutionContext } from 'ava';
import { pino } from 'pino';
import { ApiError, ConnectionError } from '../../../lib/kube/errors.ts';
import { CLAIMS } from '../../../lib/kube/objects.ts';
import { watch } from '../../../lib/kube/watch.ts';
import { MINUTE, SECOND } from '../../../lib/util/duration.ts';
import { VirtualClock } from '../../support/virtual-clock.ts';

const refusal = (code: number) => new ApiError(code, {});
const RESET = new ConnectionError('reset');

/** A watch of a scripted server. `fails` makes a step fail for as long as it is set. */
async function start(
  t: ExecutionContext,
  fails: Partial<Record<'version' | 'gap' | 'open' | 'stream' | 'change', Error>> = {},
  gapTakes = 0,
) {
  const clock = new VirtualClock();
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  const seen = {
    steps: [] as string[],
    times: [] as number[],
    changes: [] as string[],
    health: [] as unknown[],
    logs: [] as Record<string, string>[],
  };
  let stream = new EventEmitter();
  let version = 0;
  const step = (name: string, error?: Error) => {
    seen.steps.push(name);
    seen.times.push(clock.now());
    if (error) throw error;
  };
  const cluster = {
    clock,
    async currentVersion() {
      step('version', fails.version);
      return `${(version += 100)}`;
    },
    async changes(_resource: unknown, from: string) {
      step(`open ${from}`, fails.open);
      const lines = on((stream = new EventEmitter()), 'line', { close: ['end'], signal: stop.signal });
      return (async function* () {
        if (fails.stream) throw fails.stream;
        for await (const [line] of lines) yield line;
      })();
    },
  };
  const done = watch(
    cluster,
    CLAIMS,
    {
      async onGap() {
        step('gap', fails.gap);
        await clock.sleep(gapTakes);
      },
      onChange(change, { metadata }) {
        if (fails.change) throw fails.change;
        seen.changes.push(`${change} ${metadata.resourceVersion}`);
      },
      onHealth: (open, error) => seen.health.push(open || error),
    },
    { signal: stop.signal, log: pino({}, { write: (line) => seen.logs.push(JSON.parse(line)) }) },
  );
  t.teardown(() => (stop.abort(), done));
  await clock.advance();
  const emit = (name: string, value?: unknown) => (stream.emit(name, value), clock.advance());
  return {
    ...seen,
    clock,
    fails,
    count: (name: string) => seen.steps.filter((taken) => taken.startsWith(name)).length,
    send: (type: string, resourceVersion: string) => emit('line', { type, object: { metadata: { resourceVersion } } }),
    breakWith: (error: Error) => emit('error', error),
    end: () => emit('end'),
  };
}

test('it takes a version, waits for the look at everything, and then opens', async (t) => {
  const { steps, health, clock } = await start(t, {}, MINUTE);
  t.deepEqual([steps, health], [['version', 'gap'], []]);
  await clock.advance(MINUTE);
  t.deepEqual([steps, health], [['version', 'gap', 'open 100'], [true]]);
});

for (const error of [RESET, refusal(429), refusal(500), refusal(403), new TypeError('a bug')]) {
  test(`it resumes from the last change or bookmark after: ${error.message}`, async (t) => {
    const { steps, changes, health, clock, send, breakWith } = await start(t);
    await send('ADDED', '101');
    await send('BOOKMARK', '150');
    await breakWith(error);
    await clock.advance(SECOND);
    t.deepEqual(steps, ['version', 'gap', 'open 100', 'open 150']);
    t.deepEqual(changes, ['ADDED 101']);
    t.deepEqual(health, [true, error, true]);
  });
}

test('one 410 brings one look at everything, at once and with no warning', async (t) => {
  const { steps, logs, clock, breakWith } = await start(t);
  await breakWith(refusal(410));
  await clock.advance(SECOND / 2);
  t.deepEqual(steps.slice(3), ['version', 'gap', 'open 200']);
  t.deepEqual(logs, []);
});

for (const where of ['open', 'stream'] as const) {
  test(`410 after 410 from the ${where} backs off, and a stable watch forgets them`, async (t) => {
    const { fails, logs, clock, count, breakWith } = await start(t, { [where]: refusal(410) });
    await clock.advance(15 * SECOND);
    t.is(count('gap'), 4);
    await clock.advance(5 * MINUTE);
    t.true(count('gap') <= 24);
    t.is(logs.length, 1);

    delete fails[where];
    await clock.advance(MINUTE);
    const before = count('gap');
    await breakWith(refusal(410));
    await clock.advance(SECOND / 2);
    t.is(count('gap'), before + 1);
  });
}

test('an outage is logged once, and tried at uneven gaps of at most 2 s', async (t) => {
  const { fails, times, logs, health, clock, count } = await start(t, { open: RESET });
  await clock.advance(MINUTE);
  const gaps = times.slice(10).map((time, index) => time - times[index + 9]!);
  t.true(gaps.every((gap) => gap >= SECOND && gap <= 2 * SECOND));
  t.true(new Set(gaps).size > 10);
  t.deepEqual(
    logs.map(({ cause, stack }) => [cause, stack]),
    [['reset', undefined]],
  );
  delete fails.open;
  await clock.advance(2 * SECOND);
  t.deepEqual([health.at(-1), count('gap')], [true, 1]);
});

test('a quiet resource raises no alarm', async (t) => {
  const { logs, health, clock, count, end } = await start(t);
  for (let round = 0; round < 30; round++) await clock.advance(2 * MINUTE).then(end);
  t.deepEqual([logs, health, count('gap'), count('open 100')], [[], [true], 1, 31]);
});

test('a watch that ends at once is not opened again in a tight loop', async (t) => {
  const { clock, count, end } = await start(t);
  for (let round = 0; round < 100; round++) await end().then(() => clock.advance(100));
  t.true(count('open') <= 15);
});

test('a look at everything that fails is run again, and until then the watch is not open', async (t) => {
  const { fails, health, clock, count } = await start(t, { gap: refusal(500) });
  await clock.advance(MINUTE);
  t.true(count('gap') > 5 && count('gap') < 20);
  t.false(health.includes(true));
  t.is(count('open'), 0);
  delete fails.gap;
  await clock.advance(10 * SECOND);
  t.deepEqual([health.at(-1), count('open')], [true, 1]);
});

for (const code of [403, 404]) {
  test(`a ${code} is asked for slowly and logged once, until it is fixed`, async (t) => {
    const { fails, logs, health, clock, count } = await start(t, { version: refusal(code) });
    await clock.advance(10 * MINUTE);
    t.true(count('version') <= 26);
    t.is(logs.length, 1);
    t.regex(logs[0]!.msg!, /its CRD or a permission is missing/);
    delete fails.version;
    await clock.advance(MINUTE);
    t.is(health.at(-1), true);
  });
}

test('a bug in a handler is logged with its stack, and the watch goes on', async (t) => {
  const { fails, logs, changes, count, send } = await start(t, { change: new TypeError('a bug') });
  await send('ADDED', '101');
  delete fails.change;
  await send('DELETED', '102');
  t.regex(logs[0]!.stack!, /TypeError: a bug\n.*watch\.test/);
  t.deepEqual([changes, count('open')], [['DELETED 102'], 1]);
});
