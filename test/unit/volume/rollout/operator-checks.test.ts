import test from 'ava';
import { withProfiles } from '../../../../lib/volume/operator/operators.ts';
import { howToSwitchOver } from '../../../../lib/volume/rollout/operator-checks.ts';
import {
  actionFor,
  approval,
  describe,
  DOWN,
  GI,
  GROWN,
  ONLINE,
  rollout,
  secondsFromNow,
  LEADER,
  leaderHasWaited,
} from '../../../support/replicas.ts';

const OPERATORS = withProfiles([{ metadata: { name: 'crunchy' }, spec: { growsItself: true } }]);
const EDITED = { metadata: { annotations: { 'csi-expander.dev/wanted-size': '2Gi' } } };
const RAISED = { ...EDITED, request: '2Gi' };
const RECORD = JSON.stringify({ declarative: false, manager: '', size: '2Ti', time: secondsFromNow(-60) });
const typo = (more) => ({
  request: '2Ti',
  metadata: { annotations: { 'csi-expander.dev/wanted-size': '2Ti', 'csi-expander.dev/edit': RECORD, ...more } },
});
function kept(more?) {
  const record = JSON.stringify({ declarative: false, manager: '', size: '2Gi', time: secondsFromNow(-60), ...more });
  return { metadata: { annotations: { ...EDITED.metadata.annotations, 'csi-expander.dev/edit': record } } };
}
const raised = (secondsAgo) => ({ ...kept({ time: secondsFromNow(-secondsAgo) }), request: '2Gi' });
const OWN = (claim) => ({ spec: { size: undefined }, each: [{ claim }] });
const template = (storage) => ({
  volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: { resources: { requests: { storage } } } }],
});

function under(name, { mayAskOperator, ...world } = {}) {
  const read = rollout({ count: world.each?.length ?? 1, ...world });
  for (const replica of read.replicas) {
    Object.assign(replica, { operator: OPERATORS.find((each) => each.name === name), mayAskOperator });
  }
  return read;
}

for (const [title, name, world, expected] of [
  ['a larger claim is tolerated', 'eck', {}, 'Restart db-0'],
  ['a larger claim breaks it', 'percona-xtradb', {}, 'Wait OperatorWouldBreak'],
  ['also online', 'percona-xtradb', { expansion: ONLINE }, 'Wait OperatorWouldBreak'],
  ['also for resize', 'percona-xtradb', { spec: approval({ count: 1 }) }, 'Wait OperatorWouldBreak'],
  ["also for a person's edit", 'percona-xtradb', OWN(EDITED), 'Wait OperatorWouldBreak'],
  ['its own raise is carried out', 'percona-xtradb', OWN(RAISED), 'Restart db-0'],
  ['so is one whose request was kept', 'tidb-v2', OWN(kept({ isOperators: true })), 'Restart db-0'],
  ['it may be raising other claims', 'eck', OWN(raised(9)), 'Wait EditPending'],
  ['it has had ten seconds for that', 'eck', OWN(raised(10)), 'Restart db-0'],
  ['a pod that is down does not wait', 'eck', { ...OWN(), each: [{ claim: raised(0), pod: DOWN }] }, 'Restart db-0'],
  ["but not a person's that was kept", 'tidb-v2', OWN(kept()), 'Wait OperatorWouldBreak'],
  ['a raise that looks like a typo', 'eck', OWN(typo()), 'Wait Unconfirmed'],
  ['once it is confirmed', 'eck', OWN(typo({ 'csi-expander.dev/confirm': '2Ti' })), 'Restart db-0'],
  ['it grows volumes itself', 'crunchy', {}, 'Wait OperatorGrows'],
  ['its own growth is carried out', 'crunchy', OWN(RAISED), 'Restart db-0'],
  ['a person may overrule it', 'crunchy', { spec: approval({ count: 1 }) }, 'Restart db-0'],
  ['it is about to restart the pod', 'clickhouse', { ...OWN(RAISED), set: template('1Gi') }, 'Wait OperatorBusy'],
  ['its restart has grown nothing', 'clickhouse', { ...OWN(RAISED), set: template('2Gi') }, 'Restart db-0'],
  ['it has raised nothing', 'clickhouse', { set: template('1Gi') }, 'Restart db-0'],
  ['we may ask it', 'strimzi', { mayAskOperator: true }, 'Restart db-0'],
  ['we may not, so the request waits for a person', 'strimzi', {}, 'Raise data-db-0'],
] as const)
  test(`${name}: ${title}`, (t) => void t.is(describe(actionFor(under(name, world))), expected));

test('the reason names the size to declare', (t) => {
  const read = under('percona-xtradb');
  t.is(read.size, 2n * GI);
  t.regex(actionFor(read).why.message, /Raise the size to 2Gi in that resource instead\.$/);
});

const PRIMARY = { pod: { labels: { 'cnpg.io/instanceRole': 'primary', 'cnpg.io/cluster': 'orders' } } };

for (const [title, name, followers, expected] of [
  ['CloudNativePG', 'cloudnativepg', [{ pod: DOWN }, {}], 'kubectl cnpg promote orders db-2 -n shop'],
  ['Patroni', 'zalando', [{}], 'kubectl exec db-0 -n shop -c postgres -- patronictl switchover --leader db-0 --force'],
  ['no ready follower', 'cloudnativepg', [{ pod: DOWN }]],
  ['an operator with no command', 'eck', [{}]],
] as const)
  test(`the switchover for ${title}`, (t) => {
    const read = under(name, { each: [PRIMARY, ...followers] });
    t.is(howToSwitchOver(read.replicas[0], read.replicas[0].pods[0], read), expected);
  });

const ALONE = { kind: 'PersistentVolumeClaim', name: 'data-db-0' };
const DEFERRED = { spec: { size: undefined }, each: [{ ...LEADER, claim: { request: '2Gi' } }, {}] };

for (const [title, world, expected] of [
  ['a raise that left no record', DEFERRED, 'Wait LeaderLast'],
  ['ten seconds after that', { ...DEFERRED, status: leaderHasWaited(10) }, 'Restart db-0'],
  ['a VolumeSize for each claim', { spec: { target: ALONE }, each: [LEADER, {}] }, 'Wait LeaderLast'],
  ['no wait once its followers have grown', { each: [LEADER, { claim: GROWN }] }, 'Restart db-0'],
] as const)
  test(`the leader's claim is asked for first: ${title}`, (t) =>
    void t.is(describe(actionFor(rollout(world))), expected));
