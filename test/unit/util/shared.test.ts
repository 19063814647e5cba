import assert from 'node:assert/strict';
import { setImmediate } from 'node:timers/promises';
import test from 'ava';
import fc from 'fast-check';
import { shareFreshReads } from '../../../lib/util/shared.ts';
import { SETTINGS } from '../../support/properties.ts';

test('a shared read is never older than its question, and one a key runs at a time', async (t) => {
  const steps = fc.array(
    fc.tuple(fc.constantFrom('ask', 'ask', 'answer', 'fail'), fc.constantFrom('a', 'b'), fc.nat(4)),
    { size: 'medium' },
  );
  const property = fc.asyncProperty(steps, async (script) => {
    let clock = 0;
    const running = new Map<string, (fails: boolean) => void>();
    const read = shareFreshReads((key) => {
      assert.ok(!running.has(key));
      const result = { key, began: ++clock };
      return new Promise<typeof result>((resolve, reject) =>
        running.set(key, (fails) => {
          running.delete(key);
          (fails ? reject : resolve)(result);
        }),
      );
    });
    const answers: Promise<boolean>[] = [];
    for (const [step, key, ticks] of script) {
      const asked = ++clock;
      const isFresh = (result: { key: string; began: number }) => result.key === key && result.began > asked;
      if (step === 'ask') answers.push(read(key).then(isFresh, isFresh));
      else running.get(key)?.(step === 'fail');
      // A question may come between any two of the promise callbacks that hand a read over to the next.
      for (let tick = 0; tick < ticks; tick++) await Promise.resolve();
    }
    do {
      for (const finish of running.values()) finish(false);
      await setImmediate();
    } while (running.size > 0);
    assert.ok((await Promise.all(answers)).every(Boolean));
  });
  await t.notThrowsAsync(fc.assert(property, SETTINGS));
});

test('a read is cancelled when its last caller leaves, and one that nobody waits for never begins', async (t) => {
  const signals: AbortSignal[] = [];
  const read = shareFreshReads((_, signal) => {
    signals.push(signal);
    return new Promise((_resolve, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
  });
  const [first, second, late] = [new AbortController(), new AbortController(), new AbortController()];
  const answers = [read('a', first.signal), read('a', second.signal)];
  await setImmediate();
  answers.push(read('a', late.signal));

  late.abort();
  first.abort();
  t.false(signals[0].aborted);
  second.abort();
  await Promise.allSettled(answers);
  t.deepEqual(
    signals.map(({ aborted }) => aborted),
    [true],
  );
});
