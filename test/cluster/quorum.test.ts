// A quorum under OrderedReady, whose pods all crash on full disks. Each story follows the advice to the letter.
import type { ExecutionContext } from 'ava';
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { VOLUME_SIZES } from '../../lib/api/volume-size.ts';
import { CLAIMS, SECRETS, STATEFUL_SETS } from '../../lib/kube/objects.ts';
import { commandIn, newTenant, paste, tenantUser, useInstall } from '../support/commands.ts';
import { test } from '../support/controllers.ts';
import { useLab } from '../support/lab.ts';
import { install, STATEFUL_SET, type Chart, type Tool } from '../support/releases.ts';
import { GROWN, untilDown } from '../support/rollouts.ts';

const lab = useLab({ controllers: true });
useInstall(lab);

const RESIZE = 'resize statefulset/db 2Gi --yes';
const TOOL: Tool = process.env.HELM4_BIN || process.env.CI ? 'Helm 4' : 'kubectl apply --server-side';

/** It states the policy, so that an apply fails unless that is back. */
const QUORUM: Chart = (world, values) =>
  STATEFUL_SET(world, values).map((set) => ({ ...set, spec: { ...set.spec, podManagementPolicy: 'OrderedReady' } }));

async function fullQuorum(t: ExecutionContext) {
  const tenant = await newTenant(t, lab);
  const { world } = tenant;
  const release = await install(t, lab, world, TOOL, QUORUM);
  const claims = () => world.cluster.list(CLAIMS, { namespace: world.namespace });
  const [before, uids] = [await release.read(), (await claims()).map(({ metadata }) => metadata.uid)];
  const grown = new Set();
  world.behavior.state = ({ metadata }, [claim]) => {
    if (claim?.status?.capacity?.storage === '2Gi') grown.add(metadata.name);
    return grown.has(metadata.name) && grown.size >= 2 ? 'Ready' : 'CrashLooping';
  };
  await untilDown(world, 'db-0', 'db-1', 'db-2');

  return {
    ...tenant,
    release,
    /** Resolves with the command that the VolumeSize's reason names. */
    advice: () =>
      eventually('the reason OrderedReady', async () => {
        const conditions = (await release.volumeSizes()).flatMap(({ status }) => status?.conditions ?? []);
        const { message } = conditions.find(({ reason }) => reason === 'OrderedReady') ?? {};
        return message && commandIn(message);
      }),
    assertRecovered: async () => {
      const { metadata, spec } = await release.read();
      t.deepEqual([await release.db.sizes(), release.db.readyCount], [GROWN, 3]);
      t.deepEqual(
        [spec.podManagementPolicy, spec.volumeClaimTemplates],
        ['OrderedReady', before.spec.volumeClaimTemplates],
      );
      t.false('csi-expander.dev/pod-management-before' in (metadata.annotations ?? {}));
      t.is(await world.cluster.get(SECRETS, { ...metadata, name: 'csi-expander-saved-db' }), undefined);

      await release.apply();
      await release.apply({ image: 'app:3' });
      await release.untilUpdated();
      t.deepEqual(
        (await claims()).map((claim) => [
          claim.metadata.uid,
          claim.metadata.deletionTimestamp,
          claim.metadata.ownerReferences?.map(({ uid }) => uid),
        ]),
        uids.map((uid) => [uid, undefined, [metadata.uid]]),
      );
    },
  };
}

test('the plan names the way out, which works beside the running resize', async (t) => {
  const { release, start, advice, assertRecovered } = await fullQuorum(t);
  const first = start(`${RESIZE} -o json`);
  const line = await advice();
  t.is(commandIn(first.stderr), line);

  succeeded(await paste(t, lab, line));

  t.deepEqual(
    JSON.parse(succeeded(await first.ended)).steps.map(({ cautions }) => cautions),
    [['Rescue'], ['Rescue', 'OrderedReady'], ['Rescue', 'OrderedReady']],
  );
  t.deepEqual(release.db.stopped, ['db-0', 'db-1', 'db-2']);
  await assertRecovered();
});

test(`after an edit by ${TOOL} that changes the pods too, the way out works beside wait`, async (t) => {
  const { release, start, advice, assertRecovered } = await fullQuorum(t);
  await release.apply({ size: '2Gi', image: 'app:2' });
  const waiting = start('wait statefulset/db');

  succeeded(await paste(t, lab, await advice()));

  succeeded(await waiting.ended);
  await release.untilGrown('2Gi');
  await assertRecovered();
});

test('killed in each of its two replacements, an editor finishes it with the same command', async (t) => {
  const { world, release, cli, start, assertRecovered } = await fullQuorum(t);
  for (const policy of ['OrderedReady', 'Parallel']) {
    const run = start(`${RESIZE} --parallel`);
    const read = () => world.cluster.get(STATEFUL_SETS, release.db.ref);
    await eventually(`a ${policy} set`, async () => (await read())?.spec?.podManagementPolicy === policy);
    const isGoing = async () => {
      const set = await read();
      return !set || set.metadata.deletionTimestamp || set.spec?.podManagementPolicy !== policy;
    };
    if (policy === 'Parallel') await release.db.untilReady(3);
    await eventually('that set to go', isGoing, { interval: 5 });
    await run.kill();
  }

  succeeded(await cli(`${RESIZE} --parallel`, { kubeconfig: await tenantUser(lab, world) }));

  t.deepEqual(await world.cluster.list(VOLUME_SIZES, release.db.ref), []);
  await assertRecovered();
});
