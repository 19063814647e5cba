import test from 'ava';
import { isHeartbeatDue, isStale, newHeartbeat, phaseOf } from '../../../../lib/volume/driver/heartbeat.ts';
import { MINUTE, SECOND } from '../../../../lib/util/duration.ts';
import { NOW } from '../../../support/facts.ts';

const spec = { endpoints: ['unix:///csi/csi.sock'] };
const probed = (secondsAgo, phase = 'Healthy') => ({ phase, ...newHeartbeat(NOW - secondsAgo * SECOND, MINUTE) });

for (const [title, plugin, phase] of [
  ['a recent probe', { spec, status: probed(149) }, 'Healthy'],
  ['pings that have stopped', { spec, status: probed(150) }, 'Unknown'],
  ['an old failure', { spec, status: probed(150, 'Unhealthy') }, 'Unknown'],
  ['a status from a release without heartbeats', { spec, status: { phase: 'Healthy' } }, 'Healthy'],
  ['a plugin that has turned guard-only', { spec: {}, status: probed(999) }, 'Healthy'],
  ['no status', { spec }, undefined],
] as const) {
  test(`the phase with ${title}`, (t) => void t.is(phaseOf(plugin, NOW), phase));
}

/** The seconds at which an hour of pings writes a heartbeat. It fails if the health is ever stale. */
function writes(t, { first, pings, interval, status = {} }) {
  const times = [];
  for (let second = first; second < first + 3600; second += pings) {
    const now = NOW + second * SECOND;
    t.false(isStale({ spec, status }, now));
    if (!isHeartbeatDue(status, now, interval)) continue;
    status = newHeartbeat(now, interval);
    times.push(second);
  }
  return times;
}

test('six pings a minute make one write', (t) => {
  t.is(writes(t, { first: 57, pings: 10, interval: MINUTE }).length, 60);
});

test('at five minutes, the writes fall in with the sweeps', (t) => {
  t.deepEqual(writes(t, { first: 280, pings: 10, interval: 5 * MINUTE }).slice(0, 4), [280, 340, 600, 900]);
});

test('rare probes, or a longer interval than before, never leave it stale', (t) => {
  t.is(writes(t, { first: 7, pings: 600, interval: 10 * MINUTE }).length, 6);
  t.is(writes(t, { first: 0, pings: 10, interval: 5 * MINUTE, status: probed(0) })[0], 60);
});
