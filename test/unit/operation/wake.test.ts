import test from 'ava';
import { nextToWake } from '../../../lib/operation/wake.ts';
import { claim, HELD, NOW, operation, pod, secondsFromNow } from '../../support/replicas.ts';

/** The resizer's clock is an hour behind. */
const TRIED = NOW - 3_600_000;
const answered = (count = 0) => ({ at: NOW - 5000, count, triedAt: TRIED - 2000, refuseUntil: 0, isSent: true });
const pending = (ago, isSent) => ({ at: NOW - ago * 1000, count: 0, triedAt: TRIED, refuseUntil: NOW + 1000, isSent });

/** Nothing has been heard for `quiet` seconds. With `untold`, the failure is that of so many earlier tries. */
function next({ meaning, untold, wake, quiet = 5, wasFree = true, pods = [pod(HELD)], evicted = 40, ...planned }) {
  const annotations = { 'csi-expander.dev/next': JSON.stringify({ operation: 'op', wake }) };
  const conditions = [{ type: 'Resizing', lastTransitionTime: new Date(TRIED).toISOString() }];
  const replica = { claim: claim({ request: '2Gi', conditions, metadata: { annotations } }), pods };
  const spec = {
    claims: [{ name: 'data', otherResizer: { mayWake: true, ...planned } }],
    drivers: [{ maxHold: '10m' }],
  };
  const last = untold ? TRIED - 1000 : TRIED;
  const seen = {
    operation: operation({ spec, evictionTime: secondsFromNow(-evicted) }),
    failures: new Map([['data', meaning && [{ meaning, message: '', first: last, last, count: untold ?? 1 }]]]),
    heard: new Map([['data', { at: NOW - quiet * 1000, wasFree }]]),
    now: NOW,
  };
  const { kind = 'Nothing', wake: stored } = nextToWake(seen, replica) ?? {};
  return [kind, stored?.refuseUntil > NOW && 'refusing', stored?.isSent && 'sent'].filter(Boolean).join(' ');
}

const DEFERRED = { wasRaised: true, wasFree: false, quiet: 0 };

const ROWS = {
  'a call is left alone': [{ quiet: 99 }, 'Nothing'],
  'its own first retries come first': [{ meaning: 'Other', quiet: 4 }, 'Pause'],
  'they are all that a new request gets': [{ meaning: 'Other' }, 'GiveUp'],
  'one that had failed before is woken at once': [{ meaning: 'Other', ...DEFERRED }, 'Wake sent'],
  'and again after a pause': [{ meaning: 'Other', wake: answered(), quiet: 2 }, 'Wake sent'],
  'five times': [{ meaning: 'Other', wake: answered(4) }, 'GiveUp'],

  'a refusal first has new pods refused': [{ meaning: 'Refused' }, 'Wake refusing'],
  'then the held pod goes': [{ meaning: 'Refused', wake: pending(0, false) }, 'RemoveHeld'],
  'then the resizer is woken': [{ meaning: 'Refused', wake: pending(0, false), pods: [] }, 'Wake refusing sent'],
  'its answer is waited for': [{ meaning: 'Refused', wake: pending(9, true) }, 'Pause'],
  'but not for ever': [{ meaning: 'Refused', wake: pending(10, true) }, 'Wake refusing'],
  'a gap that was cut short begins again': [
    { meaning: 'Refused', wake: pending(60, false), quiet: 60 },
    'Wake refusing',
  ],
  'its own retry has come first': [{ wake: { ...answered(), isSent: false }, pods: [] }, 'Nothing'],
  'a blocked try gets longer': [{ meaning: 'Blocked', wake: answered(4) }, 'Wake refusing'],

  'a try after a blocked one is no call': [{ meaning: 'Blocked', untold: 1, ...DEFERRED }, 'Wake refusing'],
  'after a gap it is': [{ meaning: 'Blocked', untold: 9, wake: answered(), quiet: 99 }, 'Nothing'],
  'after many failures, the next may go untold': [
    { meaning: 'Other', untold: 10, wake: answered(), quiet: 9 },
    'Pause',
  ],
  'it is taken for one after a while': [{ meaning: 'Other', untold: 10, wake: answered(), quiet: 10 }, 'Wake refusing'],
  'three times': [{ meaning: 'Other', untold: 10, wake: answered(2), quiet: 10 }, 'GiveUp'],

  'a call that has timed out is repeated': [{ meaning: 'Unfinished', wake: answered(50) }, 'Wake sent'],
  'its hold ends that': [{ meaning: 'Unfinished', evicted: 600 }, 'Nothing'],
  'a volume that has grown is never given up': [{ meaning: 'Unrecorded', wake: answered(50) }, 'Wake sent'],
  'an impossible request gets no retry': [{ meaning: 'Infeasible', quiet: 0 }, 'GiveUp'],
  'unless that was before the restart': [{ meaning: 'Infeasible', ...DEFERRED }, 'Wake sent'],
  'maxHold bounds the sum of the holds': [{ meaning: 'Refused', evicted: 600 }, 'GiveUp'],

  "an operator's pod is never refused": [{ meaning: 'Refused', quiet: 4, mayWake: false }, 'Pause'],
  'its resizer has its own retries': [{ meaning: 'Refused', mayWake: false }, 'GiveUp'],
  'from the detach on': [{ meaning: 'Refused', ...DEFERRED, quiet: 99, mayWake: false }, 'Nothing'],
};

for (const [title, [given, expected]] of Object.entries(ROWS)) test(title, (t) => t.is(next(given), expected));
