import test from 'ava';
import { ApiError, ConfigError, ConnectionError, isOutage } from '../../../lib/kube/errors.ts';
import { errorFields } from '../../../lib/util/errors.ts';

const ROWS: [unknown, 'outage' | 'expected' | 'bug'][] = [
  [new ConnectionError('reset'), 'outage'],
  [new ApiError(429, {}), 'outage'],
  [new ApiError(503, {}), 'outage'],
  [new ApiError(403, {}), 'expected'],
  [new ConfigError('log in again'), 'expected'],
  [new Error('give a size'), 'expected'],
  [AbortSignal.abort().reason, 'expected'],
  [new TypeError('x is not a function'), 'bug'],
  [new RangeError('Invalid time value'), 'bug'],
];

test('only a bug is logged with its stack, and only an outage is waited for', (t) => {
  for (const [error, kind] of ROWS) {
    const { message, stack } = error as Error;
    t.deepEqual(errorFields(error), kind === 'bug' ? { cause: message, stack } : { cause: message });
    t.is(isOutage(error), kind === 'outage', message);
  }
});
