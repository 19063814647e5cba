// A release's work on whole workloads, beside the real controllers: what it stores on the way, and what it prints.
import { LOOPBACK_SERVER } from '../../lab/authority.ts';
import { untilInEffect, untilPoliciesInEffect } from '../../lab/canary.ts';
import { eventually } from '../../lab/eventually.ts';
import { NODE_NAME } from '../../lab/node/context.ts';
import { succeeded } from '../../lab/program.ts';
import { StatsKubelet } from '../../lab/stats-kubelet.ts';
import { LabWorkload } from '../../lab/workload.ts';
import type { World } from '../../lab/world.ts';
import { ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS, CLAIMS, DEPLOYMENTS } from '../../lib/kube/objects.ts';
import { MUTATING_WEBHOOK_CONFIGURATIONS, PODS, STATEFUL_SETS } from '../../lib/kube/objects.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { controller, driverContainer, resizer } from '../support/driver-workloads.ts';
import { jsonOf } from './behavior.ts';
import { captureMoment, nextChange } from './moments.ts';
import { byKey } from './records.ts';
import { EDITS, healthyPlugin, isHeld, VOLUME_SIZES, type Stage } from './stage.ts';

interface Scene {
  stage: Stage;
  world: World;
  db: LabWorkload;
}
/** Resolves with the revision to record. */
type Reach = (scene: Scene) => Promise<string>;

const DRIVER = { nodeExpansionRequired: true };
const TARGET = { kind: 'StatefulSet', name: 'db' };

export const readyOf = ({ status }) => status?.conditions?.find(({ type }) => type === 'Ready');
export const named = ({ namespace }: World, name: string) => ({ metadata: { namespace, name } });

/** Two ready replicas of 1Gi, on a healthy offline driver. */
async function newScene(stage: Stage, namespace: string): Promise<Scene> {
  const world = await stage.world(namespace, DRIVER, EDITS);
  const [db] = await Promise.all([LabWorkload.statefulSet(world, { replicas: 2 }), healthyPlugin(world)]);
  return { stage, world, db };
}

const declare = ({ world }: Scene, spec: object = { size: '2Gi' }) =>
  world.cluster.create(VOLUME_SIZES, { ...named(world, 'db'), spec: { target: TARGET, ...spec } });

const resize = async ({ stage, world }: Scene) => stage.start(`resize statefulset/db 2Gi --yes -n ${world.namespace}`);

function editTemplate({ world, db }: Scene, value = '2Gi') {
  const path = '/spec/volumeClaimTemplates/0/spec/resources/requests/storage';
  return world.cluster.patch(STATEFUL_SETS, db.ref, [{ op: 'replace', path, value }]);
}

async function editClaim({ world, db }: Scene) {
  const { metadata } = await db.claim(0);
  await world.cluster.patch(CLAIMS, metadata, {
    metadata: { annotations: { 'csi-expander.dev/when-in-use': 'Restart' } },
    spec: { resources: { requests: { storage: '2Gi' } } },
  });
}

const untilReason = ({ world }: Scene, name: string, reason: string) =>
  world.until(VOLUME_SIZES, named(world, name), (latest) => readyOf(latest)?.reason === reason);

const now = ({ world }: Scene) => world.cluster.currentVersion(CLAIMS, {});

/** The first change of a kind that passes `check`, after `begin`. */
const firstChange =
  (begin: (scene: Scene) => Promise<unknown>, kind, check): Reach =>
  async (scene) => {
    const revision = await nextChange(scene.world, kind, check);
    await begin(scene);
    return revision();
  };

const turnOf = ({ metadata }) => JSON.parse(metadata.annotations?.['csi-expander.dev/turn'] ?? '{}');
const inPhase = (phase: string, begin = declare) =>
  firstChange(begin, CLAIMS, (claim) => turnOf(claim).phase === phase);

/** The pod has been replaced and its volume is free, and the request is about to be raised. */
const heldAndFree = (begin: (scene: Scene) => Promise<unknown>): Reach => {
  const growing = inPhase('Growing', begin);
  return async (scene) => String(Number(await growing(scene)) - 1);
};

/** The turn begins, because the eviction's dry run passes, and is given up after half a minute. */
async function declareWithoutEvictions(scene: Scene) {
  const { cluster, namespace: name } = scene.world;
  const matchConstraints = {
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': name } },
    resourceRules: [{ operations: ['CREATE'], apiGroups: [''], apiVersions: ['v1'], resources: ['pods/eviction'] }],
  };
  const [metadata, validations] = [{ name }, [{ expression: 'request.dryRun' }]];
  await cluster.create(ADMISSION_POLICIES, { metadata, spec: { matchConstraints, validations } });
  await cluster.create(ADMISSION_POLICY_BINDINGS, {
    metadata,
    spec: { policyName: name, validationActions: ['Deny'] },
  });
  await untilPoliciesInEffect(cluster);
  return declare(scene);
}

/** The turn begins, and fails when the webhook does not say that it would hold the next pod. */
async function declareWithoutHolds(scene: Scene) {
  const { cluster, namespace } = scene.world;
  const namesClaim =
    "object.spec.?volumes.orValue([]).exists(v, v.?persistentVolumeClaim.?claimName == optional.of('data-db-1'))";
  const value = { name: 'elsewhere', expression: `request.namespace != '${namespace}' || !${namesClaim}` };
  const patch = [{ op: 'add', path: '/webhooks/0/matchConditions/-', value }];
  await cluster.patch(MUTATING_WEBHOOK_CONFIGURATIONS, { name: 'csi-expander' }, patch);
  await untilInEffect(cluster, MUTATING_WEBHOOK_CONFIGURATIONS);
  return declare(scene);
}

const MOMENTS: Record<string, Reach> = {
  marked: inPhase('Marked'),
  'about to evict': inPhase('Evicting'),
  'evicted, pod terminating': firstChange(declare, PODS, ({ metadata }) => metadata.deletionTimestamp),
  'evicted, pod held': heldAndFree(declare),
  withdrawing: inPhase('Withdrawing', declareWithoutEvictions),
  growing: inPhase('Growing'),
  starting: inPhase('Starting'),
  async 'failed for good'(scene) {
    scene.world.driver.always('ControllerExpandVolume', { code: 'OUT_OF_RANGE' });
    await inPhase('Failed')(scene);
    await scene.db.untilReady(2);
    await untilReason(scene, 'db', 'GrowthFailed');
    return now(scene);
  },
  'failed for a while': inPhase('Failed', declareWithoutHolds),
  'resize, marked': inPhase('Marked', resize),
  'resize, pod held': heldAndFree(resize),

  'template edited': firstChange(editTemplate, STATEFUL_SETS, ({ metadata }) => metadata.annotations),
  'template edited, one replica grown': firstChange(
    editTemplate,
    CLAIMS,
    (claim) => claim.status.capacity.storage === '2Gi' && !turnOf(claim).phase,
  ),
  'claim edited': firstChange(editClaim, VOLUME_SIZES, () => true),
  async 'filling up'(scene) {
    const { lab } = scene.stage;
    const kubelet = await StatsKubelet.start(lab.admin, NODE_NAME, await lab.authority.issue(LOOPBACK_SERVER));
    for (const ordinal of [0, 1]) kubelet.report(await scene.db.claim(ordinal), { percent: 85 });
    const begin = () => declare(scene, { auto: { limit: '10Gi' } });
    return firstChange(begin, VOLUME_SIZES, ({ status }) => status?.auto?.size)(scene).finally(() => kubelet.stop());
  },
  async 'sync-template, set deleted'(scene) {
    await editTemplate(scene);
    await untilReason(scene, 'statefulset-db', 'Grown');
    const sync = async () => succeeded(await scene.stage.cli(`sync-template db -n ${scene.world.namespace}`));
    return firstChange(sync, STATEFUL_SETS, (_, change) => change === 'DELETED')(scene);
  },
};

export async function captureMoments(stage: Stage) {
  let count = 0;
  const moments = await byKey(Object.keys(MOMENTS), async (title) => {
    const scene = await newScene(stage, `moment-${count++}-of`);
    const revision = await MOMENTS[title](scene);
    const moment = {
      at: new Date().toISOString(),
      driver: DRIVER,
      objects: await captureMoment(scene.world, revision),
    };
    if (title.endsWith('pod held') && !isHeld(moment.objects['Pod/db-1'])) throw new Error(`${title}: it is not`);
    return moment;
  });
  // This comes last, because it issues certificates that the webhooks on loopback do not serve.
  return { ...moments, 'bridge add, interrupted': await captureBridge(stage) };
}

/** The workload and the plugin are changed, and the command waits for a bridge that nothing runs. */
async function captureBridge(stage: Stage) {
  const world = await stage.world('bridged');
  const { cluster, namespace, driverName } = world;
  const containers = [resizer(), driverContainer()];
  const { spec } = await cluster.create(DEPLOYMENTS, controller({ namespace, containers }));
  const plugin = await cluster.create(PLUGINS, {
    metadata: { name: driverName, labels: { 'csi-expander.dev/adopted': 'true' } },
    spec: { expansion: { mode: 'Offline', whenInUse: 'Defer' } },
  });
  await stage.pointWebhooksAt('the Service');
  const changed = await nextChange(world, PLUGINS, (latest) => latest.spec.pods);
  const add = stage.start(`bridge add ${driverName} -n ${namespace} --workload=deployment/disks --image=bridge --yes`);
  await add.until('the plugin to change', async () => (await world.read(PLUGINS, plugin)).spec.pods);
  const objects = await captureMoment(world, await changed());
  return { at: new Date().toISOString(), before: { workload: spec, plugin: plugin.spec }, objects };
}

/** The exit codes and JSON of the commands that need a live workload, in the order of one story. `run` must be up. */
export async function observeWorkloadCommands(stage: Stage) {
  const scene = await newScene(stage, 'commands');
  const { world, db } = scene;
  const seen = {};
  const run = async (line: string, when = '') => {
    seen[[line, when].filter(Boolean).join(', ')] = jsonOf(await stage.cli(`${line} -n ${world.namespace} -o json`));
  };

  await Promise.all(['df', 'cancel statefulset/db', 'cancel pvc/missing', 'sync-template db'].map((line) => run(line)));
  await run('resize statefulset/db 2Gi --yes');

  const suspended = await declare(scene, { suspend: true });
  await editTemplate(scene, '4Gi');
  await untilReason(scene, 'db', 'Suspended');
  await Promise.all(
    ['status', 'explain data-db-0', 'cancel statefulset/db --dry-run'].map((line) => run(line, 'edited')),
  );
  await run('cancel statefulset/db', 'edited');
  await world.cluster.delete(VOLUME_SIZES, suspended.metadata);

  await run('resize pvc/data-db-0 3Gi --yes --detach');
  await eventually('the claim to grow', async () => (await db.sizes())[0] === '3Gi/3Gi');
  await world.until(STATEFUL_SETS, named(world, 'db'), ({ status }) => status.readyReplicas === 2);
  await run('sync-template db --dry-run', 'grown');
  return seen;
}
