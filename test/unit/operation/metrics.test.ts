import test from 'ava';
import { Registry } from 'prom-client';
import { measureOperations } from '../../../lib/operation/metrics.ts';

const grown = (result: string) => `growths_total{source="Usage",result="${result}"} 2`;
const DOWN = ['downtime_seconds_sum 90', 'downtime_seconds_count 1'];

for (const [title, status, expected] of [
  ['a restart', { phase: 'Succeeded', downtime: '1m30s' }, [grown('Succeeded'), ...DOWN]],
  ['online growth, or a rescue', { phase: 'Succeeded' }, [grown('Succeeded')]],
  ['a failure', { phase: 'Failed' }, [grown('Failed')]],
  ['an eviction in vain', { phase: 'Cancelled', downtime: '1m30s' }, DOWN],
] as const) {
  test(`what an operation of two claims counts as: ${title}`, async (t) => {
    const registry = new Registry();
    measureOperations(registry)({ requestedBy: { source: 'Usage' }, claims: [{}, {}] }, status);
    const served = (await registry.metrics()).match(/(?<=^csi_expander_)(?!\w+_bucket).*/gm)!;
    t.deepEqual(
      served.filter((line) => !line.endsWith(' 0')),
      expected,
    );
    t.true(served.includes('growths_total{source="Edit",result="Succeeded"} 0'));
  });
}
