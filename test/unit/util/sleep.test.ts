import test from 'ava';
import { sleep } from '../../../lib/util/sleep.ts';

test('a sleep that is too long for one timer outlasts a short one, and ends with its signal', async (t) => {
  const stop = new AbortController();
  const month = sleep(31 * 24 * 3_600_000, stop.signal).then(() => 'month');
  t.is(await Promise.race([month, sleep(20).then(() => 'moment')]), 'moment');
  stop.abort();
  t.is(await month, 'month');
});
