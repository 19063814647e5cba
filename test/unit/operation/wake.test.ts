import test from 'ava';
import { nextToWake } from '../../../lib/operation/wake.ts';
import { claim, HELD, NOW, operation, pod, secondsFromNow } from '../../support/replicas.ts';

const ago = (seconds) => NOW - seconds * 1000;
const woken = (since, triedAt, fields = {}) => ({
  since: ago(since),
  triedAt: ago(triedAt),
  refuseUntil: 0,
  isSent: true,
  ...fields,
});
const IN_GAP = woken(0, 5, { refuseUntil: NOW + 1000, isSent: false });

/** The volume has been free for half a minute, and the resizer last tried `tried` seconds ago, and failed `failed` ago. */
function next({ tried = 5, failed = tried, meaning, wake, pods = [pod(HELD)], evicted = 40, count = 1, ...planned }) {
  const annotations = { 'csi-expander.dev/next': JSON.stringify({ operation: 'op', wake }) };
  const conditions = [{ type: 'Resizing', lastTransitionTime: secondsFromNow(-tried) }];
  const replica = { claim: claim({ request: '2Gi', conditions, metadata: { annotations } }), pods };
  const spec = {
    claims: [{ name: 'data', otherResizer: { mayWake: true, ...planned } }],
    drivers: [{ maxHold: '10m' }],
  };
  const running = operation({ spec, evictionTime: secondsFromNow(-evicted), detachTime: secondsFromNow(-30) });
  const failures = new Map([
    ['data', meaning && [{ meaning, message: '', first: ago(failed), last: ago(failed), count }]],
  ]);
  const { kind = 'Nothing', wake: stored } = nextToWake({ operation: running, failures, now: NOW }, replica) ?? {};
  return [kind, stored?.refuseUntil > NOW && 'refusing', stored?.isSent && 'sent'].filter(Boolean).join(' ');
}

const ROWS = {
  'a call is left alone': [{}, 'Nothing'],
  'a failure is tried again': [{ meaning: 'Other' }, 'Wake sent'],
  'but its own first retries come first': [{ meaning: 'Other', tried: 4 }, 'Pause'],
  'they have ten seconds': [{ meaning: 'Other', tried: 10 }, 'GiveUp'],
  'after many failures, the next may go untold': [{ meaning: 'Other', tried: 9, failed: 20, count: 10 }, 'Pause'],
  'it is taken for one after a while': [{ meaning: 'Other', tried: 10, failed: 20, count: 10 }, 'Wake refusing'],
  'not after a few': [{ meaning: 'Other', tried: 10, failed: 20, count: 9 }, 'Nothing'],
  'that ends too': [{ meaning: 'Other', tried: 10, failed: 50, count: 10, wake: woken(30, 20) }, 'GiveUp'],
  'a refusal first has new pods refused': [{ meaning: 'Refused' }, 'Wake refusing'],
  'then the held pod goes': [{ meaning: 'Refused', wake: IN_GAP }, 'RemoveHeld'],
  'then the resizer is woken': [{ meaning: 'Refused', wake: IN_GAP, pods: [] }, 'Wake refusing sent'],
  'only once': [{ meaning: 'Refused', wake: woken(0, 5), pods: [] }, 'Nothing'],
  'its own retry has come first': [{ tried: 0, wake: IN_GAP, pods: [] }, 'Nothing'],
  'a gap that has passed begins again': [
    { meaning: 'Refused', wake: { ...IN_GAP, refuseUntil: NOW } },
    'Wake refusing',
  ],
  'a try from before the detach is no call': [{ tried: 35, wasRaised: true }, 'Wake refusing'],
  'one from after it may be': [{ tried: 29, wasRaised: true }, 'Nothing'],
  'failures for ten seconds are enough': [{ meaning: 'Refused', tried: 0, wake: woken(10, 2) }, 'GiveUp'],
  'a blocked try gets longer': [{ meaning: 'Blocked', tried: 1, wake: woken(10, 2) }, 'Wake refusing'],
  'an impossible request gets no retry': [{ meaning: 'Infeasible' }, 'GiveUp'],
  'unless that was before the restart': [{ meaning: 'Infeasible', tried: 90, wasRaised: true }, 'Wake sent'],
  'maxHold bounds the sum of the holds': [{ meaning: 'Refused', evicted: 600 }, 'GiveUp'],
  "an operator's pod is never refused": [{ meaning: 'Refused', mayWake: false }, 'Pause'],
  'its resizer has the same time': [{ meaning: 'Refused', tried: 10, mayWake: false }, 'GiveUp'],
  'from the detach on': [{ meaning: 'Refused', tried: 35, mayWake: false }, 'Nothing'],
};

for (const [title, [given, expected]] of Object.entries(ROWS)) test(title, (t) => t.is(next(given), expected));
