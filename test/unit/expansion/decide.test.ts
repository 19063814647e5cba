import test from 'ava';
import { decideClaim } from '../../../lib/expansion/rules/decide.ts';
import { GIBIBYTE as GI } from '../../../lib/util/quantity.ts';
import {
  at,
  CONNECTED,
  DELETED,
  facts,
  FREE,
  IN_USE,
  marked,
  NOW,
  OFFLINE,
  STORED,
  waiting,
} from '../../support/facts.ts';

function summary(step) {
  if (step.kind === 'Read') return `look at ${step.at}`;
  if (step.kind === 'Expand') return `expand to ${step.size / GI}Gi, ${step.nodeOnly ? 'on the node' : step.mode}`;
  if (step.kind === 'Modify') return `modify to ${step.className}`;
  if (step.kind === 'Locked') return 'locked';
  const rest = [step.expansion, step.modification].find(({ kind }) => kind !== 'Done');
  return rest?.why
    ? `wait: ${rest.why.reason}${rest.until ? ` for ${(rest.until - NOW) / 1000}s` : ''}`
    : (rest?.kind ?? 'Done');
}

const IN_PROGRESS = 'ControllerResizeInProgress';
const toClass = (name, modifyVolumeStatus?) => ({
  request: '1Gi',
  spec: { volumeAttributesClassName: name },
  status: { modifyVolumeStatus },
  parameters: {},
});
const heldFor = (seconds) => ({ kind: 'Free', held: [{ name: 'db-0', since: NOW - seconds * 1000 }] });
const GUARD = { kind: 'Delegated', advertised: 'Offline' };
const GROWN = { volume: 3n, driver: OFFLINE, use: IN_USE };
const preResize = (size) => ({ volumeAnnotations: { 'volume.alpha.kubernetes.io/pre-resize-capacity': size } });
const failedInHold = [
  'Retry',
  JSON.stringify({ ...JSON.parse(STORED.backoff[1]), hold: { failures: {}, notBefore: at(1) } }),
];
const startedSlow = { status: 'InProgress', targetVolumeAttributesClassName: 'slow' };

for (const [title, world, expected] of [
  ['nothing asked', { request: '1024Mi', driver: undefined }, 'Done'],
  ['the driver is asked first', { driver: undefined }, 'look at driver'],
  ['online needs no look at pods', {}, 'expand to 3Gi, Online'],
  ['a driver that advertises neither', { driver: { ...CONNECTED, advertised: 'Unknown' } }, 'expand to 3Gi, Online'],
  ['offline needs a look', { driver: OFFLINE }, 'look at use'],
  ['offline and free', { driver: OFFLINE, use: FREE }, 'expand to 3Gi, Offline'],
  ['offline and in use', { driver: OFFLINE, use: IN_USE }, 'wait: InUse'],
  [
    'offline and attached',
    { driver: OFFLINE, use: { kind: 'Attachments', attachments: [{ name: 'va', node: 'a' }] } },
    'wait: Attached',
  ],
  ['refused and in use', { stored: [STORED.refusal], use: IN_USE }, 'wait: InUse'],
  ['refused, and now free', { stored: [STORED.refusal], use: FREE }, 'expand to 3Gi, Offline'],
  ['AttachedOnly needs a look', { policy: { mode: 'AttachedOnly' } }, 'look at attached'],
  ['AttachedOnly and detached', { policy: { mode: 'AttachedOnly' }, attached: false }, 'wait: NotAttached'],
  ['a live lock', { stored: [STORED.lock] }, 'locked'],
  [
    'an expired lock repeats its size',
    { stored: [STORED.oldLock], allocated: '8Gi', phase: IN_PROGRESS },
    'expand to 8Gi, Online',
  ],
  ['a record that cannot be read', { stored: [STORED.damaged] }, 'expand to 3Gi, Online'],
  ['a backoff', { stored: [STORED.backoff] }, 'wait: Backoff for 4s'],
  [
    'a backoff from while in use, still in use',
    { stored: [STORED.backoffInUse], use: IN_USE },
    'wait: Backoff for 240s',
  ],
  ['a backoff from while in use, now free', { stored: [STORED.backoffInUse], use: FREE }, 'expand to 3Gi, Online'],
  ['never again', { stored: [STORED.never] }, 'wait: Unsupported'],
  [
    'lowered after a final error',
    { stored: [STORED.failedAt8Gi], allocated: '8Gi', phase: IN_PROGRESS },
    'expand to 3Gi, Online',
  ],
  [
    'lowered after an infeasible size',
    { allocated: '8Gi', phase: 'ControllerResizeInfeasible' },
    'expand to 3Gi, Online',
  ],
  ['only the node is left', { allocated: '3Gi', phase: 'NodeResizePending', volume: 3n }, 'Done'],
  [
    'raised again before the node has finished',
    { allocated: '2Gi', phase: 'NodeResizeInProgress', volume: 2n },
    'wait: NodeExpansion',
  ],
  ['the node refused', { allocated: '8Gi', phase: 'NodeResizeInfeasible', volume: 8n }, 'expand to 8Gi, Online'],
  [
    'the node refused, with no controller',
    { allocated: '8Gi', phase: 'NodeResizeInfeasible', volume: 8n, driver: { ...CONNECTED, expands: 'Node' } },
    'expand to 3Gi, on the node',
  ],
  ['the driver is down', { driver: { kind: 'Unreachable', cause: 'no socket' } }, 'wait: PluginUnavailable for 1s'],
  [
    'the driver is down, and the volume in use',
    { driver: { kind: 'Unreachable', advertised: 'Offline' }, use: IN_USE },
    'wait: InUse',
  ],
  ['another resizer, online', { driver: { kind: 'Delegated', advertised: 'Online' } }, 'Leave'],
  [
    'another resizer, offline and free',
    { driver: { kind: 'Delegated', advertised: 'Offline' }, use: FREE },
    'wait: OtherResizer',
  ],
  ['a Lease shows on the claim', { driver: { ...GUARD, advertised: 'Online', lease: 'a/b' } }, 'wait: OtherResizer'],
  [
    'a sidecar has explained',
    { driver: GUARD, conditions: [waiting('Queued', 'm (Reported by the sidecar.)')] },
    'Leave',
  ],
  ['a phase left behind', { allocated: '1Gi', phase: 'NodeResizePending' }, 'expand to 3Gi, Online'],
  ['a call left behind', { allocated: '1Gi', phase: IN_PROGRESS }, 'expand to 3Gi, Online'],
  ['a deleted claim', DELETED, 'wait: ClaimDeleted'],
  ['a deleted claim with a new class', { ...toClass('fast'), ...DELETED }, 'wait: ClaimDeleted'],
  [
    'a class that cannot be read',
    { policy: { unreadable: { reason: 'StorageClassMissing' } } },
    'wait: StorageClassMissing for 1s',
  ],
  [
    'refused, with an explicit Online',
    { stored: [STORED.refusal], policy: { mode: 'Online' } },
    'expand to 3Gi, Online',
  ],
  ['a call that only the volume records', { ...GROWN, ...preResize('1Gi') }, 'expand to 3Gi, on the node'],
  ['a capacity set by hand', GROWN, 'wait: InUse'],
  ['the same, after an earlier resize', { ...GROWN, ...preResize('512Mi') }, 'wait: InUse'],
  ['the driver is busy', { driver: { kind: 'Busy' } }, 'wait: Queued for 0s'],
  [
    'the driver is busy, and the volume in use',
    { driver: { kind: 'Busy', advertised: 'Offline' }, use: IN_USE },
    'wait: InUse',
  ],
  ['a held pod', { driver: OFFLINE, use: heldFor(599) }, 'expand to 3Gi, Offline'],
  ['an overdue pod', { driver: OFFLINE, use: heldFor(600) }, 'wait: HoldEnding for 1s'],
  [
    'a pod whose hold is spent',
    { driver: OFFLINE, use: heldFor(1), stored: [STORED.spent] },
    'wait: HoldEnding for 1s',
  ],
  [
    'a held pod brings the retry forward',
    { driver: OFFLINE, use: heldFor(1), stored: [failedInHold] },
    'wait: Backoff for 1s',
  ],
  ['no pod, no hurry', { driver: OFFLINE, use: FREE, stored: [failedInHold] }, 'wait: Backoff for 4s'],
  ['a mark', { ...marked(), request: '1Gi', driver: OFFLINE }, 'wait: Marked for 30s'],
  ['a mark that has expired', { ...marked(0), request: '1Gi', driver: OFFLINE }, 'Done'],
  ['a mark on an online volume', { ...marked(), request: '1Gi' }, 'Done'],
  [
    'a mark, and the driver is down',
    { ...marked(), request: '1Gi', driver: { kind: 'Unreachable', advertised: 'Offline' } },
    'wait: PluginUnavailable for 1s',
  ],
  ['a mark on a deferred claim', { ...marked(), driver: OFFLINE, use: IN_USE }, 'wait: Marked for 30s'],
  ['a mark, raised and free', { ...marked(), driver: OFFLINE, use: FREE }, 'expand to 3Gi, Offline'],
  [
    'the same, for another resizer',
    { ...marked(), driver: GUARD, use: FREE, conditions: [waiting('Marked')] },
    'wait: Marked for 30s',
  ],
  ['a new class', toClass('fast'), 'modify to fast'],
  ['a class that is not there', { ...toClass('fast'), parameters: null }, 'wait: AttributesClassMissing for 1s'],
  ['a change of class that may still run', toClass('fast', startedSlow), 'modify to slow'],
  [
    'a change of class that failed',
    { ...toClass('fast', startedSlow), stored: [STORED.classFailed] },
    'modify to fast',
  ],
  ['size before class', { ...toClass('fast'), request: '3Gi' }, 'expand to 3Gi, Online'],
  ['class while the size waits', { ...toClass('fast'), request: '3Gi', stored: [STORED.backoff] }, 'modify to fast'],
] as const) {
  test(`decide: ${title}`, (t) => t.is(summary(decideClaim(facts(world))), expected));
}
