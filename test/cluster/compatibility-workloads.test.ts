// An upgrade in the middle of a release's work on a workload. It judges only what a user would see: sizes, pods,
// evictions, reasons and JSON. In each moment StatefulSet db has two replicas, and db-1 restarts first.
import { accountUser } from '../../lab/cluster.ts';
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { LabWorkload } from '../../lab/workload.ts';
import { DEPLOYMENTS, SECRETS, STATEFUL_SETS } from '../../lib/kube/objects.ts';
import { packageFile } from '../../lib/util/package.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { MINUTE, SECOND } from '../../lib/util/duration.ts';
import { managesRequest, restoreMoment, revisionOf } from '../compatibility/moments.ts';
import { differences, readRecord, releases } from '../compatibility/records.ts';
import { Stage, VOLUME_SIZES } from '../compatibility/stage.ts';
import { thaw } from '../compatibility/stored.ts';
import { named, observeWorkloadCommands, readyOf } from '../compatibility/workloads.ts';
import { test } from '../support/controllers.ts';
import { useLab } from '../support/lab.ts';

const lab = useLab({ manifests: [], controllers: true, audit: true });
const stage = new Stage(lab, packageFile('.'));
test.after.always(() => stage.clear());

const GROWN = ['2Gi/2Gi', '2Gi/2Gi'];
const BOTH = ['db-1', 'db-0'];
/** A moment's workload and how it is restored, by the release and the moment's title. */
const scenes = new Map();

// Every moment is stored while nothing runs, and then one `run` finds them all.
test.serial.before('upgrade', async () => {
  await stage.install();
  const podRevision = await revisionOf(
    stage,
    readRecord(releases('moments')[0], 'moments').marked.objects['StatefulSet/db'],
  );
  await Promise.all(
    [...scenes.values()].map(async (scene, at) => {
      Object.assign(scene, await restoreMoment(stage, `story-${at}`, scene.moment, podRevision));
      scene.db = new LabWorkload(scene.world, 'db');
    }),
  );
  await Promise.all([...scenes.values()].map(({ upgradeNow, downtime }) => upgradeNow(downtime)));
  await stage.serve('run');
  for (const { world } of scenes.values()) world.behavior.stops = undefined;
});

/** The pods that the functions or a command have evicted, in order. */
const evictedIn = ({ namespace }) =>
  [accountUser('csi-expander'), 'admin']
    .flatMap((user) => lab.requestsBy(user))
    .filter((request) => request.namespace === namespace && request.resource === 'pods/eviction')
    .filter(({ uri, code }) => code === 201 && !uri.includes('dryRun'))
    .map(({ name }) => name);

const cli = ({ world }, line: string) => stage.cli(`${line} -n ${world.namespace}`);

async function untilGrown({ world, db }, sizes: string[], volumeSize?: string) {
  // One wait for each restart, because all stories share the CPU and so advance together.
  for (const ordinal of [1, 0]) {
    await eventually(`claim ${ordinal} of ${world.namespace} to have ${sizes[ordinal]}`, async () => {
      const now = await db.sizes();
      if (now[ordinal] === sizes[ordinal]) return true;
      throw new Error(`the claims have ${now.join()}`);
    });
  }
  if (volumeSize) await world.until(VOLUME_SIZES, named(world, volumeSize), (now) => readyOf(now)?.reason === 'Grown');
  await db.untilReady(2);
}

/** The claims reach their sizes while free, and the pods are ready, after exactly these evictions, one at a time. */
async function finishes(t, scene, { evicted, volumeSize, sizes = GROWN }) {
  const { world, db } = scene;
  await untilGrown(scene, sizes, volumeSize);
  t.deepEqual([evictedIn(world), db.stopped], [evicted, evicted]);
  t.deepEqual([await db.sizes(), db.fewestReady, world.driver.expansionsInUse], [sizes, 1, []]);
}

test('the JSON and exit codes of the commands for workloads are those of each release', async (t) => {
  const today = await observeWorkloadCommands(stage);
  t.not(releases('workload-commands').length, 0);
  for (const release of releases('workload-commands'))
    t.deepEqual(differences(readRecord(release, 'workload-commands'), today), []);
});

for (const release of releases('moments')) {
  const moments = readRecord(release, 'moments');

  /** `downtime` lets a stored wait be nearly over, so that the test need not sit through it. */
  function story(title: string, outcome: string, check, { downtime = 0 } = {}) {
    const scene = { moment: moments[title], downtime };
    scenes.set(`${release}, ${title}`, scene);
    test(`${release}, ${title}: ${outcome}`, (t) => check(t, scene));
  }

  const evictsBoth = (t, scene) => finishes(t, scene, { evicted: BOTH, volumeSize: 'db' });
  for (const title of ['marked', 'about to evict']) story(title, 'each pod is evicted once', evictsBoth);
  story('withdrawing', 'each pod is evicted once', evictsBoth, { downtime: 10 * SECOND });
  story('failed for a while', 'each pod is evicted once', evictsBoth, { downtime: 2 * MINUTE - 10 * SECOND });

  for (const title of ['evicted, pod terminating', 'evicted, pod held', 'starting']) {
    story(title, 'that pod is not evicted again', (t, scene) =>
      finishes(t, scene, { evicted: ['db-0'], volumeSize: 'db' }),
    );
  }

  story('growing', 'that pod is not evicted again, and the request is left to its manifest', async (t, scene) => {
    t.true(scene.moment.objects['PersistentVolumeClaim/data-db-1'].metadata.managedFields.some(managesRequest));
    await finishes(t, scene, { evicted: ['db-0'], volumeSize: 'db' });
    t.false((await scene.db.claim(1)).metadata.managedFields.some(managesRequest));
  });

  // Without the stored status, only the present code can have reported the reason.
  delete moments['failed for good'].objects['VolumeSize/db'].status;
  story('failed for good', 'no pod is evicted, and the VolumeSize has the reason', async (t, { world, db, moment }) => {
    const turn = moment.objects['PersistentVolumeClaim/data-db-1'].metadata.annotations['csi-expander.dev/turn'];
    const { reason } = JSON.parse(turn);
    await world.until(VOLUME_SIZES, named(world, 'db'), (now) => readyOf(now)?.reason === reason);
    // A whole rollout beside it is time enough for an eviction.
    await untilGrown(scenes.get(`${release}, marked`), GROWN, 'db');
    t.like(readyOf(await world.read(VOLUME_SIZES, named(world, 'db'))), { status: 'False', reason });
    t.deepEqual([evictedIn(world), db.stopped, await db.sizes()], [[], [], ['1Gi/1Gi', '2Gi/1Gi']]);
  });

  for (const [title, evicted] of Object.entries({ 'resize, marked': BOTH, 'resize, pod held': ['db-0'] })) {
    story(title, 'the same command finishes it', async (t, scene) => {
      succeeded(await cli(scene, 'resize statefulset/db 2Gi --yes'));
      await finishes(t, scene, { evicted });
    });
  }

  story('template edited', 'it gets a VolumeSize, and grows', (t, scene) =>
    finishes(t, scene, { evicted: BOTH, volumeSize: 'statefulset-db' }),
  );

  story('template edited, one replica grown', 'the other grows, and an old size changes nothing', async (t, scene) => {
    const { world, db } = scene;
    await finishes(t, scene, { evicted: ['db-0'], volumeSize: 'statefulset-db' });
    t.is((await world.raise(await db.claim(1), '1Gi')).spec.resources.requests.storage, '2Gi');
  });

  story('claim edited', 'only that claim grows', (t, scene) =>
    finishes(t, scene, { evicted: ['db-0'], volumeSize: 'pvc-data-db-0', sizes: ['2Gi/2Gi', '1Gi/1Gi'] }),
  );

  story('filling up', 'the claims get the size in status.auto, although no kubelet answers', (t, scene) => {
    const { size } = scene.moment.objects['VolumeSize/db'].status.auto;
    return finishes(t, scene, { evicted: BOTH, volumeSize: 'db', sizes: Array(2).fill(`${size}/${size}`) });
  });

  story('sync-template, set deleted', 'the same command brings it back, and no pod stops', async (t, scene) => {
    const { world, db } = scene;
    const { changes } = JSON.parse(succeeded(await cli(scene, 'sync-template db -o json')));
    t.deepEqual(changes, [{ template: 'data', from: '1Gi', to: '2Gi' }]);
    const { metadata, spec } = await world.until(
      STATEFUL_SETS,
      named(world, 'db'),
      ({ status }) => status.updatedReplicas === 2 && status.readyReplicas === 2,
    );
    t.is(spec.volumeClaimTemplates[0].spec.resources.requests.storage, '2Gi');
    const volumeSize = await world.read(VOLUME_SIZES, named(world, 'statefulset-db'));
    t.like(volumeSize.metadata.ownerReferences, [{ uid: metadata.uid }]);
    t.deepEqual([db.stopped, await world.cluster.list(SECRETS, { namespace: world.namespace })], [[], []]);
  });

  story('bridge add, interrupted', 'bridge remove restores the resizer and the plugin', async (t, scene) => {
    const { world, moment } = scene;
    const before = thaw({ ...moment, objects: moment.before }, world);
    succeeded(await cli(scene, `bridge remove ${world.driverName} --yes`));
    const workload = await world.read(DEPLOYMENTS, named(world, 'disks'));
    const plugin = await world.read(PLUGINS, { metadata: { name: world.driverName } });
    const withDefaults = { ...before.plugin, expansion: { maxRestarts: 5, ...before.plugin.expansion } };
    t.deepEqual([workload.spec.template.spec, plugin.spec], [before.workload.template.spec, withDefaults]);
    t.deepEqual(plugin.metadata.labels, { 'csi-expander.dev/adopted': 'true' });
    t.is(workload.metadata.annotations['csi-expander.dev/before-bridge'], undefined);
  });
}
