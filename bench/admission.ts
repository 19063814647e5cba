import { VALIDATING_WEBHOOK_CONFIGURATIONS, type Claim } from '../lib/kube/objects.ts';
import { untilInEffect } from '../lab/canary.ts';
import type { World } from '../lab/world.ts';
import { messageOf } from '../lib/util/text.ts';
import { addPlugin, startFunction } from './contenders.ts';
import { addTypicalPod, alternate, milliseconds, newWorld, times, type Scenario } from './harness.ts';
import { comparison, median } from './report.ts';

/** An attachment costs one read more than a pod, which is a quarter more. */
const FLAT = 1.5;
const PATCHES = 200;

async function inTurn(count: number, patch: () => Promise<unknown>): Promise<number[]> {
  const samples: number[] = [];
  while (samples.length < count) samples.push(await milliseconds(patch));
  return samples;
}

async function denied(world: World, claim: Claim): Promise<void> {
  const answer = await world.raise(claim, '1Ti').then(() => 'it was admitted', messageOf);
  if (!answer.includes('denied the request')) throw new Error(`a patch should have been denied, but: ${answer}`);
}

export const admission: Scenario = {
  async *run(bench) {
    const { lab } = bench;
    const world = await newWorld(bench, { advertises: ['OFFLINE'] });
    await addPlugin(bench, world);
    const [used, attached] = [await world.claim(), await world.claim()];
    await world.pod({ claims: [used] });
    await world.attach(attached);
    const admit = await startFunction(bench, 'admit', { tls: true });

    let size = 1025;
    const { ours = [], plain = [] } = await alternate(bench.rounds, {
      ours: async () => {
        await lab.installWebhook('validating', admit.tlsPort);
        return median(await inTurn(PATCHES, () => denied(world, used)));
      },
      plain: async () => {
        await lab.admin.delete(VALIDATING_WEBHOOK_CONFIGURATIONS, { name: 'csi-expander' });
        await untilInEffect(lab.admin, VALIDATING_WEBHOOK_CONFIGURATIONS);
        return median(await inTurn(PATCHES, () => world.raise(used, `${size++}Mi`)));
      },
    });
    yield comparison('A denied patch, through the API server', 'ms', 3, ours, plain, 'no webhook: ');

    await times(1000, (index) => addTypicalPod(world, index));
    await times(5000, (index) => world.attach({ ...used, spec: { volumeName: `other-${index}` } }));
    await lab.installWebhook('validating', admit.tlsPort);
    for (const [user, claim] of Object.entries({ 'a pod': used, 'an attachment': attached })) {
      const samples = await inTurn(PATCHES, () => denied(world, claim));
      const row = comparison(
        `That denial beside 1,000 pods and 5,000 attachments, for ${user}`,
        'ms',
        FLAT,
        samples,
        ours,
        'beside none: ',
      );
      yield { ...row, target: `flat (${row.target})` };
    }
  },
};
