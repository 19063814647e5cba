// Reads a target's claims, pods and workloads. A tenant chooses how big those are, so only what the rules read is kept.
import { slimClaim } from '../indexes.ts';
import { TURN_ANNOTATION } from '../../api/names.ts';
import { isBound } from '../progress.ts';
import { obstacle, type Obstacle } from '../../api/rollout-reasons.ts';
import { controllerOf, isScaledTo, templateOf } from '../stateful-set.ts';
import { claimsNamedBy, ephemeralClaimsOf, ownerOf } from '../use.ts';
import type { Reader } from '../../kube/cluster.ts';
import { ignoring, isForbidden } from '../../kube/errors.ts';
import { OUR_REQUEST, ownsRequest } from '../../kube/field-manager.ts';
import { CLAIMS, DEPLOYMENTS, PODS, REPLICA_SETS, STATEFUL_SETS, UNFINISHED_PODS } from '../../kube/objects.ts';
import type { Claim, Deployment, Pod, Resource, StatefulSet } from '../../kube/objects.ts';
import { formatSelector } from '../../kube/selector.ts';
import { printable } from '../../util/text.ts';
import { readLeases } from './lease.ts';
import { sizeFor, type Facts, type Replica, type Rollout, type RolloutClient } from './rollout.ts';
import { isTerminating, labelKeysOf, templateNames } from './workload.ts';
import { selectionOf, titleOf, withWish, type Selection } from './target.ts';
import { isUnderWay, turnOf } from '../../operation/turns.ts';
import type { Target } from '../../api/volume-size.ts';

const NOTHING: Selection = { expected: [], includes: () => false };

/** With `ownPodsInTurn`, only the workload's own pods are listed while a turn is in progress. */
export async function readTarget(
  cluster: RolloutClient,
  asked: Rollout,
  { ownPodsInTurn = false } = {},
): Promise<Facts> {
  const { namespace, target, owner } = asked;
  const { selection, set, deployment, problem } = await readSelection(cluster, namespace, target);
  const workload = set ?? deployment;
  const { selected, endangered, inTurn } = await readClaims(cluster, namespace, owner, selection);
  const rollout = withWish(asked, selection, set, selected);
  const names = new Set(selected.map(({ metadata }) => metadata.name));
  const selector = ownPodsInTurn && inTurn.length > 0 ? workload?.spec?.selector : undefined;
  const pods = names.size > 0 ? await readPods(cluster, rollout, selector && formatSelector(selector)) : [];
  const podsByClaim = groupByClaim(pods);
  const own = [...names].flatMap((claim) => podsByClaim.get(claim) ?? []);
  const readAt = cluster.clock.now();
  const [sets, deployments, pinned, leases, reread] = await Promise.all([
    workload ? (set ? [set] : []) : readWorkloads(cluster, STATEFUL_SETS, namespace, names, own),
    workload ? (deployment ? [deployment] : []) : readWorkloads(cluster, DEPLOYMENTS, namespace, names, own),
    readPinnedReplicaSets(cluster, own),
    readLeases(cluster, namespace).catch(ignoring(isForbidden)),
    // Read after the pods. Otherwise a released pod beside a stale claim would look as if it had started too early.
    Promise.all(inTurn.map(({ metadata }) => cluster.get(CLAIMS, metadata))),
  ]);

  const all = selected.filter(isBound).map((listed) => {
    const again = reread.find((claim) => claim?.metadata.uid === listed.metadata.uid);
    const claim = again ? trimClaim(again) : listed;
    return replicaOf(rollout, claim, podsByClaim.get(claim.metadata.name) ?? [], { sets, deployments, pinned });
  });
  const isScaledDown = ({ claim, set, pods, expectsPod }: Replica): boolean =>
    target.selector
      ? Boolean(set && templateOf(set, claim.metadata.name)) && !expectsPod && pods.length === 0
      : !selection.expected.includes(claim.metadata.name);
  const approved = rollout.attended?.approved;
  const present = all.filter((replica) => !isScaledDown(replica));
  const replicas = present.filter(({ claim }) => !approved || approved.has(claim.metadata.name));
  const bound = new Set(all.map(({ claim }) => claim.metadata.name));
  const unbound = [...new Set([...selection.expected, ...names])].filter((claim) => !bound.has(claim));

  const facts: Facts = {
    rollout,
    now: cluster.clock.now(),
    readAt,
    replicas,
    unbound: approved ? [] : unbound,
    scaledDown: all.filter(isScaledDown).map(({ claim }) => claim),
    strays: inTurn.filter(({ metadata }) => !replicas.some(({ claim }) => claim.metadata.uid === metadata.uid)),
    endangered,
    pods,
    leases: leases ?? [],
    quotas: [],
  };
  const isMissing = !workload && !target.selector && selected.length === 0;
  const missing = isMissing ? notFound(namespace, target) : undefined;
  return { ...facts, problem: problem ?? missing ?? whyReplaced(facts, unbound) ?? whyEmpty(facts) };
}

/** With a `problem`, it selects nothing. */
export async function readSelection(
  cluster: Reader,
  namespace: string,
  target: Target,
): Promise<{ selection: Selection; set?: StatefulSet; deployment?: Deployment; problem?: Obstacle }> {
  const { kind, name = '' } = target;
  const set = kind === 'StatefulSet' ? await cluster.get(STATEFUL_SETS, { namespace, name }) : undefined;
  const deployment = kind === 'Deployment' ? await cluster.get(DEPLOYMENTS, { namespace, name }) : undefined;
  const workload = set ?? deployment;
  const found = workload || kind === CLAIMS.kind ? selectionOf(target, workload) : notFound(namespace, target);
  return 'reason' in found ? { selection: NOTHING, problem: found } : { selection: found, set, deployment };
}

function notFound(namespace: string, { kind, name = '' }: Target): Obstacle {
  return obstacle('TargetNotFound', { kind, name: printable(name), namespace });
}

/** A plan applies only to the claims that it showed, and not to new ones with the same names. */
function whyReplaced({ rollout, replicas }: Facts, unbound: string[]): Obstacle | undefined {
  const approved = rollout.attended?.approved;
  const name =
    unbound.find((claim) => approved?.has(claim)) ??
    replicas.find(({ claim: { metadata } }) => approved && approved.get(metadata.name)?.uid !== metadata.uid)?.claim
      .metadata.name;
  return name ? obstacle('NotPlanned', { cause: `Claim ${name} has been deleted, and may be recreated.` }) : undefined;
}

function whyEmpty({ rollout: { target }, replicas, unbound }: Facts): Obstacle | undefined {
  if (replicas.length + unbound.length > 0) return undefined;
  const cause = target.selector ? 'the selector matches no claim in use' : `${titleOf(target)} has no replicas`;
  return obstacle('NoClaims', { cause });
}

function replicaOf(
  rollout: Rollout,
  claim: Claim,
  pods: Pod[],
  { sets, deployments, pinned }: { sets: StatefulSet[]; deployments: Deployment[]; pinned: string[] },
): Replica {
  const { name } = claim.metadata;
  const [pod] = pods;
  const set = sets.find((each) =>
    pod ? controls('StatefulSet', each, pod) : (templateOf(each, name) ?? templateNames(each, name)),
  );
  const deployment = set
    ? undefined
    : deployments.find((each) => (pod ? controls('Deployment', each, pod) : templateNames(each, name)));
  return {
    claim,
    size: sizeFor(rollout, claim),
    pods,
    set,
    deployment,
    pinned:
      Boolean((set ?? deployment)?.spec?.template.spec?.nodeName) ||
      pinned.includes((pod && controllerOf(pod))?.uid ?? ''),
    expectsPod: set ? isScaledTo(set, name) : (deployment?.spec?.replicas ?? 0) > 0,
    turn: turnOf(claim),
  };
}

function controls(kind: string, { metadata }: StatefulSet | Deployment, pod: Pod): boolean {
  const owner = ownerOf(pod);
  return owner?.kind === kind && owner.group === 'apps' && owner.name === metadata.name;
}

/** The claims of the namespace that carry a turn of `owner`'s. */
export async function readClaimsInTurn(cluster: Reader, namespace: string, owner: string): Promise<Claim[]> {
  return (await readClaims(cluster, namespace, owner, NOTHING)).inTurn;
}

async function readClaims(
  cluster: Reader,
  namespace: string,
  owner: string,
  selection: Selection,
): Promise<Record<'selected' | 'endangered' | 'inTurn', Claim[]>> {
  const claims = { selected: [] as Claim[], endangered: [] as Claim[], inTurn: [] as Claim[] };
  for await (const whole of cluster.each(CLAIMS, { namespace })) {
    const [claim, turn] = [trimClaim(whole), turnOf(whole)];
    const { deletionTimestamp, ownerReferences } = claim.metadata;
    if (selection.includes(whole)) claims.selected.push(claim);
    if (deletionTimestamp || ownerReferences?.some(({ kind }) => kind === PODS.kind)) claims.endangered.push(claim);
    if (isUnderWay(turn) && turn.owner === owner) claims.inTurn.push(claim);
  }
  return claims;
}

function trimClaim(claim: Claim): Claim {
  const slim = slimClaim(claim);
  const { annotations, ownerReferences = [] } = slim.metadata;
  const [controller, turn] = [controllerOf(claim), claim.metadata.annotations?.[TURN_ANNOTATION]];
  const metadata = {
    ...slim.metadata,
    annotations: { ...annotations, ...(turn && turn.length < 4096 && { [TURN_ANNOTATION]: turn }) },
    ownerReferences: controller && controller.kind !== PODS.kind ? [...ownerReferences, controller] : ownerReferences,
    managedFields: ownsRequest(claim) ? [OUR_REQUEST] : undefined,
  };
  return { ...slim, metadata };
}

/** Those that name any claim. */
async function readPods(cluster: Reader, { namespace, last }: Rollout, labelSelector?: string): Promise<Pod[]> {
  const labelKeys = labelKeysOf(last);
  const pods: Pod[] = [];
  for await (const pod of cluster.each(PODS, { namespace, labelSelector, fieldSelector: UNFINISHED_PODS }))
    if (claimsOf(pod).length > 0) pods.push(trimPod(pod, labelKeys));
  return pods;
}

function trimPod({ metadata, spec, status }: Pod, labelKeys: Set<string>): Pod {
  const labels = Object.fromEntries(Object.entries(metadata.labels ?? {}).filter(([key]) => labelKeys.has(key)));
  const volumes = spec?.volumes?.flatMap(({ name, persistentVolumeClaim, ephemeral }) =>
    persistentVolumeClaim || ephemeral ? { name, persistentVolumeClaim, ephemeral: ephemeral && {} } : [],
  );
  const { phase, conditions, containerStatuses, initContainerStatuses } = status ?? {};
  return {
    metadata: { ...trimMetadata(metadata), labels, deletionTimestamp: metadata.deletionTimestamp },
    spec: { containers: [], nodeName: spec?.nodeName, schedulingGates: spec?.schedulingGates, volumes },
    status: { phase, conditions, containerStatuses, initContainerStatuses },
  };
}

function trimWorkload<T extends StatefulSet | Deployment>(workload: T): T {
  const { nodeName, volumes } = workload.spec?.template.spec ?? {};
  const template = {
    spec: { containers: [], nodeName, volumes: volumes?.filter((volume) => volume.persistentVolumeClaim) },
  };
  const volumeClaimTemplates = (workload as StatefulSet).spec?.volumeClaimTemplates?.map(({ metadata, spec }) => ({
    metadata: { name: metadata?.name },
    spec: { resources: { requests: { storage: spec?.resources?.requests?.storage } } },
  }));
  const spec = { ...workload.spec, template, volumeClaimTemplates };
  return { ...workload, metadata: trimMetadata(workload.metadata), spec };
}

function trimMetadata(metadata: Pod['metadata']): Pod['metadata'] {
  const { name, namespace, uid, resourceVersion, creationTimestamp, generation, ownerReferences } = metadata;
  const owner = controllerOf({ metadata }) ?? ownerReferences?.[0];
  return { name, namespace, uid, resourceVersion, creationTimestamp, generation, ownerReferences: owner && [owner] };
}

function groupByClaim(pods: Pod[]): Map<string, Pod[]> {
  const groups = new Map<string, Pod[]>();
  for (const pod of pods.toSorted((a, b) => Number(isTerminating(a)) - Number(isTerminating(b))))
    for (const claim of claimsOf(pod)) groups.set(claim, [...(groups.get(claim) ?? []), pod]);
  return groups;
}

function claimsOf(pod: Pod): string[] {
  return [...claimsNamedBy(pod), ...ephemeralClaimsOf(pod)];
}

/** Those that control one of `pods`, or would make a pod for one of `claims`. */
async function readWorkloads<T extends StatefulSet | Deployment>(
  cluster: Reader,
  resource: Resource<T>,
  namespace: string,
  claims: Set<string>,
  pods: Pod[],
): Promise<T[]> {
  const workloads: T[] = [];
  if (claims.size === 0) return workloads;
  for await (const workload of cluster.each(resource, { namespace })) {
    const makes = (claim: string): boolean =>
      templateNames(workload, claim) || templateOf(workload as StatefulSet, claim) !== undefined;
    if (pods.some((pod) => controls(resource.kind, workload, pod)) || [...claims].some(makes))
      workloads.push(trimWorkload(workload));
  }
  return workloads;
}

/** The UIDs of the pods' ReplicaSets whose template names a node, other than a Deployment's. */
async function readPinnedReplicaSets(cluster: Reader, pods: Pod[]): Promise<string[]> {
  const owned = pods.filter((pod) => ownerOf(pod)?.kind === REPLICA_SETS.kind);
  const refs = new Map(owned.map((pod) => [ownerOf(pod)?.name ?? '', pod.metadata.namespace]));
  const found = await Promise.all(
    Array.from(refs, ([name, namespace]) =>
      cluster.get(REPLICA_SETS, { namespace, name }).catch(ignoring(isForbidden)),
    ),
  );
  return found.flatMap((set) => (set?.spec?.template?.spec?.nodeName ? set.metadata.uid : []));
}
