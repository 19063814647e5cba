import { Counter, Histogram, type Registry } from 'prom-client';
import type { VolumeOperationSpec, VolumeOperationStatus } from '../api/volume-operation.ts';
import { parseDuration, SECOND } from '../util/duration.ts';
import type { Ask } from '../volume/rollout/wanted.ts';

/** Hears of an operation once, in the instance whose write has ended it. */
export type EndObserver = (spec: VolumeOperationSpec, status: VolumeOperationStatus) => void;

const SOURCES: Ask['source'][] = ['VolumeSize', 'Edit', 'Usage', 'Request', 'Resize'];
/** One that was cancelled has not called the driver, and is planned anew. */
const RESULTS = ['Succeeded', 'Failed'];

export function measureOperations(registry: Registry): EndObserver {
  const growths = new Counter({
    name: 'csi_expander_growths_total',
    help: 'Claims that a VolumeOperation has grown or failed to grow, by what asked for it.',
    labelNames: ['source', 'result'],
    registers: [registry],
  });
  const downtimes = new Histogram({
    name: 'csi_expander_downtime_seconds',
    help: "The time from a pod's eviction until its successor was ready.",
    buckets: [5, 10, 20, 30, 45, 60, 90, 120, 180, 300, 600, 900],
    registers: [registry],
  });
  // Prometheus sees no increase in a series that is born with its first count.
  for (const source of SOURCES) for (const result of RESULTS) growths.inc({ source, result }, 0);

  return ({ requestedBy: { source }, claims }, { phase: result = 'Running', downtime = '' }) => {
    if (RESULTS.includes(result)) growths.inc({ source, result }, claims.length);
    const down = parseDuration(downtime);
    if (down !== undefined) downtimes.observe(down / SECOND);
  };
}
