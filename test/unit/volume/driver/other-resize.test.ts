import test from 'ava';
import { failureOf, otherResizeOf } from '../../../../lib/volume/driver/other-resize.ts';
import { claim, ON_NODE, record, retry, secondsFromNow } from '../../../support/replicas.ts';

const tried = (ago) => ({ type: 'Resizing', lastTransitionTime: secondsFromNow(-ago) });
const raised = (...conditions) => claim({ request: '2Gi', conditions });
const event = (ago, message, component?) => ({ message, lastTimestamp: secondsFromNow(-ago), source: { component } });
const [REFUSED, BLOCKED] = ['code = FailedPrecondition', 'the volume is currently in-use'];

const NESTED = 'rpc error: code = Internal desc = code = NotFound';

/** The state, and after a failure its meaning and its cause. */
const ROWS = {
  'it has not begun': [raised(), [], 'Idle'],
  'it has finished': [claim({ ...ON_NODE, conditions: [tried(5)] }), [], 'Idle'],
  'the call is ours': [raised(tried(5), record('Lock', { token: 't', expires: '' })), [], 'Idle'],
  'so was the failure': [raised(tried(5), retry('INTERNAL')), [], 'Idle'],
  'it has begun': [raised(tried(5)), [], 'Calling'],
  'an event says that it has failed': [raised(tried(5)), [event(5, 'Internal')], 'Failed', 'Other', 'Internal'],
  'that is our own event': [raised(tried(5)), [event(5, 'Internal', 'csi-expander')], 'Calling'],
  'that was an earlier try': [raised(tried(5)), [event(6, 'Internal')], 'Calling'],
  'the call has only timed out': [
    raised(tried(5)),
    [event(1, 'code = DeadlineExceeded')],
    'Failed',
    'Unfinished',
    'code = DeadlineExceeded',
  ],
  "the driver's words name another code": [raised(tried(5)), [event(1, NESTED)], 'Failed', 'Other', NESTED],
  'only the record has failed': [raised(tried(5)), [event(1, 'Mark PVC')], 'Failed', 'Unrecorded', 'Mark PVC'],
  'a condition says so': [
    raised(tried(5), {
      type: 'ControllerResizeError',
      lastTransitionTime: secondsFromNow(-4),
      message: 'code = OutOfRange',
    }),
    [],
    'Failed',
    'Infeasible',
    'code = OutOfRange',
  ],
  "a blocked try keeps the driver's words": [
    raised(tried(5)),
    [event(5, BLOCKED), event(9, REFUSED)],
    'Failed',
    'Blocked',
    REFUSED,
  ],
};

for (const [title, [given, events, ...expected]] of Object.entries(ROWS)) {
  test(title, (t) => {
    const { kind, failure, cause } = otherResizeOf(
      given,
      events.flatMap((each) => failureOf(each) ?? []),
    );
    t.deepEqual(failure ? [kind, failure.meaning, cause] : [kind], expected);
  });
}
