// Races that need more luck than the model test has. Each is tried with a delay at each of the requests that follow a cue.
import test from 'ava';
import { waitingReasonOf } from '../../../lib/api/records.ts';
import { OPERATIONS } from '../../../lib/api/volume-operation.ts';
import { CLAIMS, PODS } from '../../../lib/kube/objects.ts';
import { SECOND } from '../../../lib/util/duration.ts';
import { Tally } from '../../support/dice.ts';
import { ModelCluster } from '../../support/model/rollout/cluster.ts';
import { Instance } from '../../support/model/rollout/instance.ts';
import { Referee } from '../../support/model/rollout/referee.ts';

const LAYOUT = { replicas: 1, targets: 'Template', policy: 'Parallel', detaches: 100 } as const;

/** Resolves once the expander has answered the mark, before any instance has heard of that. */
async function marked(count: number) {
  const [cluster, tally] = [new ModelCluster(LAYOUT, 1), new Tally()];
  cluster.declare('data', {});
  const stage = { cluster, tally, referee: new Referee(cluster, tally), evictionFaults: [] };
  const instances = Array.from({ length: count }, () => new Instance(stage));
  void cluster.run();
  while (!waitingReasonOf(cluster.api.get(CLAIMS, 'data-db-0'))) await cluster.clock.advance(100);
  return { ...stage, instances, name: cluster.api.list(OPERATIONS)[0].metadata.name };
}

const delay = (instance, after: number, kind: string) =>
  instance.mishaps.set(instance.requests + after, { kind, delay: 5 * SECOND });

test("a slow review does not replace the pod's version that another instance has stored since", async (t) => {
  for (let after = 1; after <= 9; after++) {
    const { cluster, referee, instances, name } = await marked(1);
    delay(instances[0], after, 'Stale');
    await cluster.clock.advance(2 * SECOND);
    const { metadata } = cluster.api.patch(PODS, 'db-0', { metadata: { labels: { changed: 'yes' } } });
    cluster.api.patch(OPERATIONS, name, { status: { podVersion: metadata.resourceVersion } });
    await cluster.clock.advance(30 * SECOND);
    t.deepEqual([referee.violations, referee.unfinished()], [[], []]);
  }
});

test("a slow clean-up of a deleted operation leaves its successor's Lease alone", async (t) => {
  for (let after = 1; after <= 6; after++) {
    const { cluster, referee, instances, name } = await marked(2);
    cluster.api.listeners.add(function onEnd({ object }) {
      if (object.status?.phase !== 'Cancelled') return;
      cluster.api.listeners.delete(onEnd);
      delay(instances[after % 2], Math.ceil(after / 2), 'Late');
    });
    cluster.api.delete(OPERATIONS, name);
    await cluster.clock.advance(30 * SECOND);
    t.deepEqual([referee.violations, referee.unfinished()], [[], []]);
  }
});
