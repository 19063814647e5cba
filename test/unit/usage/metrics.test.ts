import test from 'ava';
import { Registry } from 'prom-client';
import { UsageMetrics } from '../../../lib/usage/metrics.ts';
import { UsageRounds } from '../../support/usage.ts';

const rounds = new UsageRounds().see(50);
const { auto } = rounds.volumeSize.spec;

/** A list begins a round, at 1 s, 2 s and so on. A name is a decision on that VolumeSize, and "plain" has no `auto`. */
for (const [title, steps, seconds] of [
  ['before the first', [], 0],
  ['one with nothing to do', [[], ['plain']], 2],
  ['one that is under way', [['a', 'b'], 'a'], 0],
  ['one that has finished, and the next under way', [['a', 'b'], 'b', 'a', ['a', 'b'], 'a'], 1],
  ['one VolumeSize fails in each', [['a'], 'a', ['a', 'b'], 'a', ['a', 'b'], 'a'], 1],
  ['they overlap', [['a', 'b'], 'a', ['a', 'b'], 'b'], 1],
  ['the VolumeSize that failed has gone', [['a', 'b'], 'a', ['a'], 'a', ['a'], 'a'], 3],
] as const) {
  test(`the last round: ${title}`, async (t) => {
    const registry = new Registry();
    const metrics = new UsageMetrics(registry);
    let now = 0;
    for (const step of steps) {
      if (typeof step === 'string') metrics.set({ namespace: 'shop', name: step }, rounds.decide());
      else
        metrics.beginRound(
          new Map(step.map((name) => [`shop/${name}`, { spec: name === 'plain' ? {} : { auto } }])),
          (now += 1000),
        );
    }
    t.regex(await registry.metrics(), new RegExp(`^csi_expander_usage_last_round_timestamp_seconds ${seconds}$`, 'm'));
  });
}
