import test from 'ava';
import type { Claim, Pod } from '../../../lib/kube/objects.ts';
import { crashOf, type Crash } from '../../../lib/usage/crash.ts';
import { mountedClaim } from '../../../lib/usage/snapshot.ts';
import { MINUTE, SECOND, timestamp } from '../../../lib/util/duration.ts';
import { START, UsageRounds } from '../../support/usage.ts';

const at = (seconds: number) => timestamp(START + seconds * SECOND);
const exit = (seconds: number, message?: string) => ({
  terminated: { exitCode: 1, startedAt: at(seconds), finishedAt: at(seconds), message },
});
const backOff = (time: string) => ({
  waiting: { reason: 'CrashLoopBackOff', message: `back-off ${time} restarting failed container=db` },
});
const RUNNING = { state: { running: { startedAt: at(-60) } } };
const CRASHING = { state: backOff('40s'), lastState: exit(0) };

/** Only "db" mounts the claim "data", and only "archiver" the claim "wal". */
function podWith(db: object, archiver: object = { state: { waiting: {} } }, metadata = {}): Pod {
  const containers = Object.entries({ db: 'data', archiver: 'wal' });
  return {
    metadata: { namespace: 'shop', name: 'db-0', uid: 'uid', creationTimestamp: at(-60), ...metadata },
    spec: {
      containers: containers.map(([name, volume]) => ({ name, volumeMounts: [{ name: volume, mountPath: '/' }] })),
      volumes: containers.map(([, name]) => ({ name, persistentVolumeClaim: { claimName: name } })),
    },
    status: {
      containerStatuses: [
        { name: 'db', ...db },
        { name: 'archiver', ...archiver },
      ],
    },
  } as Pod;
}

const restartsIn = (seconds: number) => ({ exitedAt: START, restartsAt: START + seconds * SECOND });
const says = (message: string) => podWith({ ...CRASHING, lastState: exit(0, message) });

const PODS: [title: string, pod: Pod, crash?: Partial<Crash>][] = [
  ['a stated back-off', podWith({ ...CRASHING, state: backOff('2m40s') }), restartsIn(160)],
  ['the first back-off, not yet stated', podWith({ state: exit(0), lastState: exit(-1) }), restartsIn(10)],
  ['the one after a late restart', podWith({ state: exit(0), lastState: exit(-58) }), restartsIn(80)],
  ['the longest', podWith({ state: exit(0), lastState: exit(-320) }), restartsIn(300)],
  ['no termination message', podWith(CRASHING), { container: 'db', blamesDisk: false }],
  [
    'a full disk in the message',
    says('FATAL: could not write lock file: No space left on device'),
    { blamesDisk: true },
  ],
  ['another cause in the message', says('FATAL: out of shared memory'), { blamesDisk: false }],
  ['one exit', podWith({ state: exit(0) })],
  ['it runs', podWith(RUNNING, CRASHING)],
  ["another claim's container crashes", podWith({ state: { waiting: {} } }, CRASHING)],
  ['it is being replaced', podWith(CRASHING, undefined, { deletionTimestamp: at(30) })],
];

for (const [title, pod, expected] of PODS)
  test(`crashOf: ${title}`, (t) => {
    const crash = crashOf(pod, 'data', START);
    if (expected) t.like(crash, expected);
    else t.is(crash, undefined);
  });

test('a crash counts only if the container has run since its volume grew', (t) => {
  const mounts = { nodes: new Set(['node']), crash: crashOf(podWith(CRASHING), 'data', START) };
  const grownAt = (seconds: number) =>
    ({
      metadata: {
        name: 'data',
        managedFields: [{ time: at(seconds), fieldsV1: { 'f:status': { 'f:capacity': {} } } }],
      },
      status: { allocatedResources: { storage: '2Gi' } },
    }) as unknown as Claim;
  t.is(mountedClaim(grownAt(-5), mounts).crash, mounts.crash);
  t.is(mountedClaim(grownAt(5), mounts).crash, undefined);
});

const db = (...args: ConstructorParameters<typeof UsageRounds>) => new UsageRounds(...args);
const blamed = (rounds: UsageRounds, crash = {}) => rounds.crash({ blamesDisk: true, ...crash }, { wasMissed: true });
/** The kubelet gives a sample that it took before the container's last exit. */
const early = (rounds: UsageRounds, percent: number) =>
  rounds.crash({ exitedAt: rounds.now + 3 * MINUTE }).see(percent);
function later(rounds: UsageRounds, minutes: number) {
  rounds.now += minutes * MINUTE;
  return rounds;
}
function recovered(rounds: UsageRounds) {
  rounds.claims[0].crash = undefined;
  return rounds;
}

const STORIES: [title: string, story: () => UsageRounds, reason: string, size?: string, used?: string][] = [
  ['a burst that no sample saw', () => db().see(4).crash(), 'Crashed'],
  ["another claim's figure is not shown", () => db({}, {}, [10, 10]).see([4, 4]).crash(), 'Crashed'],
  ['full at a restart', () => db().see(4).crash().see(100), 'Growing', '13Gi', '100%'],
  ['one jump is still no trend', () => db().see(4).crash().see(4).see(100), 'Growing', '13Gi', '100%'],
  ['full before the last exit', () => early(db(), 99), 'Growing', '13Gi', '99%'],
  ['room before the last exit says nothing', () => early(db(), 4), 'Crashed'],
  ['room at a restart', () => db().see(4).crash().see(4), 'BelowThreshold', undefined, '4%'],
  ['room holds until the next restart', () => db().crash().see(4).crash(), 'BelowThreshold', undefined, '4%'],
  ['but not for long', () => later(db().crash().see(4), 15).crash(), 'Crashed'],
  [
    'unless it is seen again',
    () => later(later(db().crash().see(4), 8).see(4), 8).crash(),
    'BelowThreshold',
    undefined,
    '4%',
  ],
  ['nor for another pod', () => db().crash().see(4).crash({ podUid: 'next' }), 'Crashed'],
  ['nor for the next crash', () => recovered(db().crash().see(4)).see(4).crash(), 'Crashed'],
  ['full, at the limit', () => db({ limit: '10Gi' }).crash().see(100).crash(), 'AtLimit', undefined, '100%'],
  ['a full sample counts once', () => db().crash().see(100).grow().crash(), 'Crashed', '13Gi'],
  [
    'a crash that outlasts the growth',
    () => db().crash().see(100).grow().crash().see(77),
    'BelowThreshold',
    '13Gi',
    '77%',
  ],

  ['a missed restart alone', () => db().crash({}, { wasMissed: true }), 'Crashed'],
  ['a message alone waits for the restart', () => db().crash({ blamesDisk: true }), 'Crashed'],
  ['both grow it', () => blamed(db().see(4)), 'Growing', '13Gi'],
  ['only once', () => blamed(blamed(db()).grow(), { podUid: 'next' }), 'Crashed', '13Gi'],
  ['even if it recovers in between', () => blamed(recovered(blamed(db()).grow()).see(4)), 'Crashed', '13Gi'],
  ['again after a measured growth', () => blamed(recovered(blamed(db()).grow()).see(85).grow()), 'Growing', '22Gi'],
  ['not if the disk has room', () => blamed(db().crash().see(4)), 'BelowThreshold', undefined, '4%'],
  ['nor if it had room earlier in the crash', () => blamed(later(db().crash().see(4), 60)), 'Crashed'],
  ['nor for an exit before the last growth', () => blamed(db().see(90).grow(), { exitedAt: START }), 'Crashed', '13Gi'],
  ['nor past the limit', () => blamed(db({ limit: '10Gi' })), 'Crashed'],
  ['nor as a recommendation', () => blamed(db({ recommendOnly: true })), 'Crashed'],
  [
    "nor past the driver's changes for the day",
    () =>
      blamed(
        Object.assign(db(), { limits: { maxChangesPerDay: 1 } })
          .see(90)
          .grow(),
      ),
    'Crashed',
    '13Gi',
  ],
];

for (const [title, story, reason, size, used] of STORIES)
  test(`in a crash: ${title}`, (t) => t.like(story().status, { reason, size, used }));

test('a crash in which nothing changes causes no writes', (t) => {
  for (const rounds of [db().see(4).crash(), db().crash().see(4)]) {
    const { writes } = rounds;
    t.is(rounds.crash().crash().writes, writes);
  }
});
