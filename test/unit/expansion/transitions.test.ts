// Each row is a series of answers, and all that the last one leaves on the claim and tells in events.
import test from 'ava';
import { holdIsSpent } from '../../../lib/volume/progress.ts';
import { readRecord } from '../../../lib/api/records.ts';
import { CsiError } from '../../../lib/csi/errors.ts';
import { callFailed, failedFor } from '../../../lib/expansion/rules/answers.ts';
import { decideClaim } from '../../../lib/expansion/rules/decide.ts';
import { outcomeEvents, restEvents } from '../../../lib/expansion/rules/events.ts';
import { retryDelay } from '../../../lib/expansion/rules/retry.ts';
import { hasGivenUp } from '../../../lib/volume/retries.ts';
import { finished, rested, started } from '../../../lib/expansion/rules/transitions.ts';
import { facts, IN_USE, NOW, OFFLINE, waiting } from '../../support/facts.ts';

const SIZE = 3n * 1024n ** 3n;
const backoff = { start: 1000, max: 300_000 };

function after(answers: string[], { mode = 'Offline', inUse = false, policy = 'Auto' } = {}) {
  const call = { kind: 'Expand', size: SIZE, mode };
  let [{ claim }, events] = [facts(), []];
  for (const answer of answers) {
    const failed = /[a-z]/.test(answer)
      ? failedFor(call, { reason: answer, message: 'm' }, { called: answer === 'VolumeUpdateRefused' })
      : callFailed(call, 'csi.test', new CsiError(answer, ''));
    const [decided, outcome] = [claim, { ...failed, inUse }];
    const locked = failed.called ? started(claim, call, { token: 't', expires: '' }, NOW) : claim;
    claim = finished(locked, outcome, { decided, policy: { mode: policy }, backoff, now: NOW });
    events = outcomeEvents(decided, claim, outcome);
  }
  const { reason, ended, notBefore } = readRecord(claim, 'Retry');
  return {
    claim,
    stored: [
      reason,
      ended ? 'certain' : 'uncertain',
      notBefore === 'never' ? notBefore : `${(Date.parse(notBefore) - NOW) / 1000}s`,
      claim.status.allocatedResourceStatuses.storage.replace('ControllerResize', ''),
      ...claim.status.conditions
        .map(({ type }) => type.replace('csi-expander.dev/', ''))
        .filter((type) => type !== 'Retry'),
      ...events.map(({ type, reason: event }) => [type, event].join(':')),
    ].join(' '),
  };
}

const times = (count, answer) => Array(count).fill(answer);
const TOLD = 'Warning:VolumeResizeFailed';
const ERROR = 'Resizing ControllerResizeError';
const FP = 'FAILED_PRECONDITION';

for (const [answers, expected, options] of [
  [['INTERNAL'], `Backoff certain 1s InProgress ${ERROR} ${TOLD}`],
  [times(3, 'INTERNAL'), `Backoff certain 4s InProgress ${ERROR}`],
  [times(4, 'INTERNAL'), `Backoff certain 8s InProgress ${ERROR} HoldSpent`],
  [times(4, 'INTERNAL'), `Backoff certain 8s InProgress ${ERROR}`, { mode: 'Online' }],
  [times(9, 'DEADLINE_EXCEEDED'), 'Backoff uncertain 256s InProgress Resizing'],
  [times(9, 'ABORTED'), 'Backoff uncertain 256s InProgress Resizing'],
  [[...times(4, 'DEADLINE_EXCEEDED'), 'UNAVAILABLE'], `Backoff uncertain 16s InProgress Resizing ${TOLD}`],
  [times(4, 'UNAVAILABLE'), 'Backoff uncertain 8s InProgress Resizing HoldSpent'],
  [times(2, 'RESOURCE_EXHAUSTED'), 'Backoff uncertain 2s InProgress Resizing'],
  [times(3, 'RESOURCE_EXHAUSTED'), `Backoff certain 4s InProgress ${ERROR}`],
  [['RESOURCE_EXHAUSTED', 'ABORTED', ...times(2, 'RESOURCE_EXHAUSTED')], 'Backoff uncertain 8s InProgress Resizing'],
  [['INVALID_ARGUMENT'], `Infeasible certain 300s Infeasible ${ERROR} ${TOLD}`],
  [[...times(3, 'INTERNAL'), 'NOT_FOUND'], `Infeasible certain 300s Infeasible ${ERROR} ${TOLD}`],
  [['OUT_OF_RANGE'], `Infeasible certain 300s Infeasible ${ERROR} HoldSpent ${TOLD}`],
  [['UNIMPLEMENTED'], `Unsupported certain never InProgress ${ERROR} HoldSpent ${TOLD}`],
  [[FP], `Backoff certain 0s InProgress ${ERROR} RefusedInUse ${TOLD}`, { mode: 'Online', inUse: true }],
  [[FP], `Backoff certain 1s InProgress ${ERROR} ${TOLD}`, { mode: 'Online', inUse: true, policy: 'Online' }],
  [times(4, FP), `Backoff certain 8s InProgress ${ERROR} HoldSpent`],
  [['SecretMissing'], `SecretMissing certain 1s InProgress HoldSpent ${TOLD}`],
  [['VolumeUpdateRefused'], `VolumeUpdateRefused uncertain 1s InProgress Resizing HoldSpent ${TOLD}`],
] as const) {
  test(`${answers.join(', ')} ${JSON.stringify(options ?? {})}`, (t) => {
    const { claim, stored } = after(answers, options);
    t.is(stored, expected);
    if (!options) t.is(hasGivenUp(claim), holdIsSpent(claim));
  });
}

test('gaps double up to the cap, and are much longer for an infeasible request', (t) => {
  const gaps = (pace) => [1, 2, 3, 9, 10, 5000].map((failures) => retryDelay(pace, failures, { start: 1, max: 300 }));
  t.deepEqual(gaps('Normal'), [1, 2, 4, 256, 300, 300]);
  t.deepEqual(gaps('Slow'), [300, 600, 1200, 2400, 2400, 2400]);
});

const GUARD = { kind: 'Delegated', advertised: 'Online' };
for (const [title, world, conditions, events] of [
  ['a new reason is told once', { driver: OFFLINE, use: IN_USE }, ['InUse'], ['InUse']],
  ['the same reason is not', { driver: OFFLINE, use: IN_USE, conditions: [waiting('InUse')] }, ['InUse'], []],
  ['a finished claim keeps nothing', { request: '1Gi', conditions: [waiting('InUse')] }, [], []],
  ['a plugin that turned Online takes its reason back', { driver: GUARD, conditions: [waiting('InUse')] }, [], []],
  [
    "but not a sidecar's",
    { driver: GUARD, conditions: [waiting('InUse', 'm (Reported by the sidecar.)')] },
    ['InUse'],
    [],
  ],
] as const) {
  test(`at rest: ${title}`, (t) => {
    const known = facts(world);
    const claim = rested(known, decideClaim(known));
    t.deepEqual(
      claim.status.conditions.map(({ reason }) => reason),
      conditions,
    );
    t.deepEqual(
      restEvents(known.claim, claim).map(({ reason }) => reason),
      events,
    );
  });
}
