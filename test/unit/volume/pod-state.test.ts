import test from 'ava';
import { podStateOf } from '../../../lib/volume/pod-state.ts';
import { CRASHING, NOW, pod, secondsFromNow } from '../../support/replicas.ts';

const MOUNTS = { volumeMounts: [{ name: 'v' }] };
const running = (since, fields = {}) => ({
  restartCount: 0,
  state: { running: { startedAt: secondsFromNow(-since) } },
  ...fields,
});
const exited = (ago, exitCode = 1) => ({ terminated: { exitCode, finishedAt: secondsFromNow(-ago) } });
const BLOCKED = { restartCount: 0, state: { waiting: { reason: 'PodInitializing' } } };

/** A pod that has been unready for so many seconds. Container db has the claim. */
function unready(readyFor, { db, side, init, sideSpec, initSpec, initialized }) {
  const named = (statuses) => Object.entries(statuses).flatMap(([name, status]) => (status ? { ...status, name } : []));
  const built = pod({
    ready: false,
    readyFor,
    spec: {
      containers: [
        { name: 'db', ...MOUNTS },
        { name: 'side', ...sideSpec },
      ],
      initContainers: [{ name: 'init', ...initSpec }],
    },
    status: { containerStatuses: named({ db, side }), initContainerStatuses: named({ init }) },
  });
  if (initialized)
    built.status.conditions.push({ type: 'Initialized', lastTransitionTime: secondsFromNow(-initialized) });
  return built;
}

const ROWS = {
  'it is ready': [pod(), 'Ready'],
  'a probe has just failed': [unready(5, { db: running(3600) }), 'Unready'],
  'it has failed for almost five minutes': [unready(299, { db: running(3600) }), 'Unready'],
  'it has failed for five minutes': [unready(300, { db: running(3600) }), 'Down'],
  'it has never been ready': [unready(20, { db: running(10) }), 'Starting'],
  'it has no container yet': [unready(20, {}), 'Starting'],
  'its image cannot be pulled': [unready(300, { db: BLOCKED }), 'Down'],
  'a restore has run for an hour': [unready(3600, { db: BLOCKED, init: running(3600) }), 'Starting'],
  'that has just ended': [unready(3600, { db: running(5), initialized: 6 }), 'Starting'],
  'the restore is on its second run': [unready(3600, { db: BLOCKED, init: running(9, { restartCount: 1 }) }), 'Down'],
  'a sidecar is no restore': [
    unready(3600, { db: running(7200), init: running(7200), initSpec: { restartPolicy: 'Always' } }),
    'Down',
  ],
  'its startup probe has yet to pass': [unready(3600, { db: running(3600, { started: false }) }), 'Starting'],
  'it crash-loops': [unready(1, { db: CRASHING, side: running(3600) }), 'Crashed'],
  'its init container does': [unready(1, { db: BLOCKED, init: CRASHING }), 'Crashed'],
  'it has just exited again': [
    unready(1, { db: { restartCount: 2, state: exited(1), lastState: exited(30) } }),
    'Crashed',
  ],
  'it has exited once': [unready(1, { db: { restartCount: 0, state: exited(1) } }), 'Starting'],
  'and once a week ago': [
    unready(1, { db: { restartCount: 1, state: exited(1), lastState: exited(604_800) } }),
    'Unready',
  ],
  'it runs between two crashes': [unready(40, { db: running(1, { restartCount: 3 }) }), 'Unready'],
  'a sidecar still writes to the claim': [
    unready(299, { db: CRASHING, side: running(3600), sideSpec: MOUNTS }),
    'Unready',
  ],
  'that has lasted five minutes': [unready(300, { db: CRASHING, side: running(3600), sideSpec: MOUNTS }), 'Crashed'],
  'only its exporter crashes': [unready(5, { db: running(3600), side: CRASHING }), 'Unready'],
  'that is never a crash of the database': [unready(300, { db: running(3600), side: CRASHING }), 'Down'],
};

for (const [title, [given, state]] of Object.entries(ROWS)) test(title, (t) => t.is(podStateOf(given, NOW), state));
