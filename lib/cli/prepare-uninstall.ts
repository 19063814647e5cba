// The chart runs this before an uninstall. It needs no running csi-expander.
import type { Command } from 'commander';
import { OPERATION_FINALIZER } from '../api/names.ts';
import { OPERATIONS } from '../api/volume-operation.ts';
import { listIfServed, type Cluster } from '../kube/cluster.ts';
import { sleep } from '../util/sleep.ts';
import { CONFIGURATION, WEBHOOK_CONFIGURATIONS } from '../certs/stores.ts';
import { findGrownClaims, type GrownClaim } from './grown-claims.ts';
import { findLags, lagsBehindEdit, type Lag } from './sync-template/lag.ts';
import { listHeldPods } from '../volume/gate.ts';
import { ignoring, isNotFound } from '../kube/errors.ts';
import { keyOf } from '../kube/objects.ts';
import { SECOND } from '../util/duration.ts';
import {
  DELETE_MUTATING_POLICIES,
  deleteMutatingPolicies,
  KEEPS_REQUESTS,
  KEEPS_TEMPLATES,
  readMutatingPolicies,
  type MutatingPolicies,
} from './mutating-policies.ts';
import { releasePods } from './release.ts';
import { addSessionOptions, inSession, type Session, type SessionOptions } from './session.ts';
import { findUnfinished } from './unfinished.ts';

interface Options extends SessionOptions {
  ignoreLaggingTemplates?: boolean;
}

/** The hold webhook's timeout. A pod that it has gated can still be stored for this long after its removal. */
const LAST_ADMISSION = 5 * SECOND;

export function define(command: Command): void {
  addSessionOptions(command)
    .option('--ignore-lagging-templates', 'continue even if the next apply of a StatefulSet or a claim may be refused')
    .action((options: Options) => inSession(options, (session) => prepareUninstall(session, options)));
}

async function prepareUninstall(session: Session, { ignoreLaggingTemplates }: Options): Promise<void> {
  const { cluster, terminal } = session;
  const policies = await readMutatingPolicies(cluster);
  const keepsTemplates = policies.bound.includes(KEEPS_TEMPLATES);
  // Nobody chooses when an operator writes next, and Prometheus's answers a refusal by deleting all of its pods.
  const stops = (lag: Lag): boolean =>
    lagsBehindEdit(lag) && !keepsTemplates && (!ignoreLaggingTemplates || Boolean(lag.hasOperator));
  const lagging = keepsTemplates ? [] : (await findLags(cluster)).filter(stops);
  const guardsClaims = !policies.bound.includes(KEEPS_REQUESTS) && !ignoreLaggingTemplates;
  const endangers = ({ mayBeDeleted }: GrownClaim): boolean => guardsClaims && Boolean(mayBeDeleted);
  const endangered = guardsClaims ? (await findGrownClaims(cluster)).filter(endangers) : [];
  if (lagging.length + endangered.length > 0) {
    terminal.result({ statefulSets: lagging, claims: endangered, pods: [], unfinished: [], policies: policies.bound });
    throw new Error(refusal('the uninstall has stopped, and nothing was changed', lagging, endangered));
  }

  // This also stops evictions: an operation evicts only after the webhook has said that it would hold the next pod.
  for (const configurations of WEBHOOK_CONFIGURATIONS) {
    await cluster.delete(configurations, CONFIGURATION).catch(ignoring(isNotFound));
    terminal.say(`${configurations.kind.toLowerCase()}/csi-expander removed`);
  }

  const releaseAll = async (): ReturnType<typeof releasePods> =>
    releasePods(session, await listHeldPods(cluster, undefined, (pod) => pod), { allNamespaces: true });
  const first = await releaseAll();
  await sleep(LAST_ADMISSION);
  const last = await releaseAll();
  await removeFinalizers(cluster);
  // Until the webhooks had gone, an edit could still be recorded.
  const lags = await findLags(cluster);
  const statefulSets = lags.filter(lagsBehindEdit);
  const claims = await findGrownClaims(cluster);
  const unfinished = await findUnfinished(cluster, lags);
  const left = await leaveOrDelete(session, policies, statefulSets, claims);
  terminal.result({ statefulSets, claims, pods: [...first.items, ...last.items], unfinished, policies: left });
  for (const { message } of unfinished) terminal.warn(`Growth is left unfinished: ${message}`);
  if (!left.includes(KEEPS_REQUESTS)) for (const claim of claims) terminal.warn(describeClaim(claim));
  if (ignoreLaggingTemplates && !keepsTemplates) for (const lag of statefulSets) terminal.warn(describe(lag));
  if (last.failures.length > 0) throw new Error(last.failures.join('\n'));
  terminal.say('No pod is held.');
  if (statefulSets.some(stops) || claims.some(endangers))
    throw new Error(
      refusal(
        'the uninstall has stopped, because a size changed while it ran. The webhooks are already removed',
        statefulSets,
        claims.filter(endangers),
      ),
    );
}

/** Resolves with the policies that stay, because a manifest may need them. */
async function leaveOrDelete(
  { cluster, terminal }: Session,
  { apiVersion, bound }: MutatingPolicies,
  statefulSets: Lag[],
  claims: GrownClaim[],
): Promise<string[]> {
  if (apiVersion && statefulSets.length + claims.length === 0) {
    await deleteMutatingPolicies(cluster, apiVersion);
    for (const name of bound) terminal.say(`mutatingadmissionpolicy/${name} removed`);
    return [];
  }
  if (bound.length === 0) return [];
  terminal.say(`These mutating policies stay, and need no pod: ${bound.join(', ')}. Manifests may depend on them:`);
  for (const lag of statefulSets) terminal.say(`  ${describe(lag)}`);
  for (const claim of claims)
    terminal.say(`  Claim ${keyOf(claim)} has grown to ${claim.request}. Declare that in its manifest.`);
  terminal.say(`Once that is done, remove them with: ${DELETE_MUTATING_POLICIES}`);
  return bound;
}

/** Nobody would be left to remove them, and a namespace with such an operation could not be deleted. */
async function removeFinalizers(cluster: Cluster): Promise<void> {
  for (const { metadata } of await listIfServed(cluster, OPERATIONS)) {
    if (!metadata.finalizers?.includes(OPERATION_FINALIZER)) continue;
    const finalizers = metadata.finalizers.filter((finalizer) => finalizer !== OPERATION_FINALIZER);
    await cluster.patch(OPERATIONS, metadata, { metadata: { finalizers } }).catch(ignoring(isNotFound));
  }
}

function describe(lag: Lag): string {
  return `StatefulSet ${keyOf(lag)}: ${lag.message}`;
}

function describeClaim(claim: GrownClaim): string {
  return `Claim ${keyOf(claim)} has grown to ${claim.request}. Declare that in its manifest: the API server now refuses the old size, and some tools then delete the claim.`;
}

function refusal(outcome: string, lags: Lag[], claims: GrownClaim[]): string {
  return [
    `${outcome}. Without csi-expander, the API server would refuse the next apply of these, and some tools then delete the object:`,
    ...lags.map(describe),
    ...claims.map((claim) => `Claim ${keyOf(claim)}, unless its manifest has ${claim.request}.`),
    ...(lags.length > 0
      ? ['Fix the StatefulSets, each or with "kubectl expand sync-template --all -A", and uninstall again.']
      : []),
    `${claims.length > 0 ? "Once the claims' manifests have those sizes" : 'To uninstall anyway'}, run "kubectl expand prepare-uninstall --ignore-lagging-templates", and then "helm uninstall" with --no-hooks. That does not pass over a StatefulSet that an operator owns.`,
    'To keep the install, run "helm rollback" to its current revision, or Helm will refuse to upgrade it.',
  ].join('\n');
}
