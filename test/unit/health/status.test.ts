import test from 'ava';
import { changeEvents, probedStatus } from '../../../lib/health/status.ts';
import { NOW } from '../../support/facts.ts';

const HEALTHY = { phase: 'Healthy', firstHealthyAt: 'earlier' };
const STARTING = { phase: 'Starting', cause: 'NotReady', message: 'not ready' };
const LATE = { ...STARTING, phase: 'Unhealthy' };
const FAILING = { ...LATE, firstHealthyAt: 'earlier' };

/** The plugin after a check that found this. */
function checked(plugin, { instances = [HEALTHY], advertised = [], otherResizer }) {
  const named = instances.map((instance, at) => ({ name: `csi-${at}`, startedAt: 'start', ...instance }));
  return { ...plugin, status: probedStatus(plugin, { instances: named, advertised, otherResizer }, NOW) };
}

function summary({ phase, healthyInstances, expansionMode = '-', conditions }) {
  return [phase, healthyInstances, expansionMode, ...conditions.map(({ reason }) => reason)].join(' ');
}

for (const [title, before, after, status, events] of [
  ['a first good probe', undefined, { advertised: ['Online'] }, 'Healthy 1/1 Online Healthy NoLiveLease', ['Healthy']],
  ['no change', {}, {}, 'Healthy 1/1 - Healthy NoLiveLease', []],
  ['a slow start', undefined, { instances: [STARTING] }, 'Starting 0/1 - Starting NoLiveLease', []],
  [
    'a missed timeout',
    { instances: [STARTING] },
    { instances: [LATE] },
    'Unhealthy 0/1 - HealthTimeout NoLiveLease',
    ['HealthTimeout'],
  ],
  [
    'a driver that goes down keeps its mode',
    { advertised: ['Offline'] },
    { instances: [FAILING] },
    'Unhealthy 0/1 Offline ProbeFailed NoLiveLease',
    ['ProbeFailed'],
  ],
  [
    'one of two fails',
    { instances: [HEALTHY, HEALTHY] },
    { instances: [FAILING, HEALTHY] },
    'Healthy 1/2 - Healthy NoLiveLease',
    ['ProbeFailed'],
  ],
  ['versions that differ', {}, { advertised: ['Online', 'Offline'] }, 'Healthy 1/1 Offline Healthy NoLiveLease', []],
  ['no pods', undefined, { instances: [{ ...STARTING, cause: 'NoPods' }] }, 'Starting 0/0 - Starting NoLiveLease', []],
  ['another resizer appears', {}, { otherResizer: 'csi/lease' }, 'Healthy 1/1 - Healthy LeaseHeld', ['OtherResizer']],
  [
    'another resizer stays',
    { otherResizer: 'csi/lease' },
    { otherResizer: 'csi/lease' },
    'Healthy 1/1 - Healthy LeaseHeld',
    [],
  ],
  [
    'Leases that cannot be read',
    {},
    { otherResizer: new Error('forbidden') },
    'Healthy 1/1 - Healthy LookUpFailed',
    [],
  ],
] as const) {
  test(`the status and events for: ${title}`, (t) => {
    const fresh = { metadata: { generation: 1 }, spec: { healthTimeout: '30s' } };
    const plugin = before ? checked(fresh, before) : fresh;
    const next = checked(plugin, after).status;
    t.is(summary(next), status);
    t.deepEqual(
      changeEvents(plugin, next).map(({ reason }) => reason),
      events,
    );
  });
}
