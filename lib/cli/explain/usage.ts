// How full claims are, as far as the user's own rights can tell. Their credentials go only to the API server.
import pLimit from 'p-limit';
import { isBound, sizesOf } from '../../volume/progress.ts';
import { pathOf, type Cluster } from '../../kube/cluster.ts';
import { isForbidden, missingRight } from '../../kube/errors.ts';
import { CLAIMS, keyOf, NODES, type Claim, type NamespacedRef } from '../../kube/objects.ts';
import { messageOf, printable } from '../../util/text.ts';
import { autoStatusOf } from '../../volume/auto.ts';
import { SECOND, timestamp } from '../../util/duration.ts';
import { formatBytes, parseBytes } from '../../util/quantity.ts';
import { collect } from '../../util/shared.ts';
import type { ClaimHistory } from '../../api/volume-size.ts';
import { explainCrash, mayBeFull, sampleInCrash } from '../../usage/crash.ts';
import type { Answer } from '../../usage/kubelets.ts';
import { samplesOf } from '../../usage/rules/history.ts';
import { explainUsage, type UsageReason } from '../../usage/rules/reasons.ts';
import { mountedClaim, readMounts, sampleOf, type MountedClaim } from '../../usage/snapshot.ts';
import { fullnessOf, MAX_SUMMARY_BYTES, percentOf, readSummary, shareOf, type Sample } from '../../usage/summary.ts';
import { listVolumeSizes } from './inspect.ts';

/** The fields are public: `df -o json` prints them. It has figures, or a reason and a message. A crash may have both. */
export interface DiskUsage extends NamespacedRef, Partial<UsageReason> {
  capacity: string;
  usedBytes?: number;
  availableBytes?: number;
  usedPercent?: number;
  inodesUsedPercent?: number;
  sampledAt?: string;
  source?: 'Kubelet' | 'VolumeSize';
}

export interface UsageReport {
  /** Crashes first, and then the fullest. */
  items: DiskUsage[];
  missingRights: string[];
}

const PROXY_RIGHT = 'get nodes/proxy';
const TIMEOUT = 5 * SECOND;
/** As many as the transport sends, so that no request spends its time in a queue. */
const NODES_AT_ONCE = 16;

/** Of one claim; or else of every bound claim in a namespace, or in all. */
export async function readUsage(cluster: Cluster, namespace?: string, only?: Claim): Promise<UsageReport> {
  const missing = new Set<string>();
  const lacking = (error: unknown): undefined => void missing.add(missingRight(error));
  const mountsOf = await readMounts(cluster, namespace, cluster.clock.now()).catch(lacking);
  const claims: MountedClaim[] = [];
  try {
    for await (const claim of only ? [only] : cluster.each(CLAIMS, { namespace }))
      if (isBound(claim)) claims.push(mountedClaim(claim, mountsOf?.get(keyOf(claim.metadata))));
  } catch (error) {
    const rights = [missingRight(error), ...missing].join(' and ');
    throw new Error(`you lack the right to ${rights} in ${namespace ? `namespace ${namespace}` : 'all namespaces'}`);
  }
  const report = await measure(cluster, namespace, claims, mountsOf ? undefined : noRight('list pods'));
  return { ...report, missingRights: [...missing, ...report.missingRights] };
}

/** The claims whose pods are crash-looping, except those that are known to have room. */
export async function findCrashes(cluster: Cluster, namespace?: string): Promise<DiskUsage[]> {
  const mountsOf = await readMounts(cluster, namespace, cluster.clock.now());
  if (![...mountsOf.values()].some(({ crash }) => crash)) return [];
  const claims = await collect(cluster.each(CLAIMS, { namespace }), (claim) => {
    const mounted = mountedClaim(claim, mountsOf.get(keyOf(claim.metadata)));
    return mounted.crash && mounted;
  });
  return (await measure(cluster, namespace, claims)).items.filter(({ reason }) => reason === 'Crashed');
}

async function measure(
  cluster: Cluster,
  namespace: string | undefined,
  claims: MountedClaim[],
  whyNone?: UsageReason,
): Promise<UsageReport> {
  const missing = new Set<string>();
  const ask = (node: string): Promise<Answer> =>
    askThroughProxy(cluster, node).catch((error: unknown) => {
      if (!isForbidden(error) || !messageOf(error).includes('"nodes/proxy"'))
        return { reason: 'KubeletUnreachable', message: `Node ${node}: ${printable(messageOf(error))}` };
      missing.add(PROXY_RIGHT);
      return noRight(PROXY_RIGHT);
    });
  const nodes = new Set(claims.flatMap((claim) => claim.nodes));
  const answers = new Map(await pLimit(NODES_AT_ONCE).map(nodes, async (node) => [node, await ask(node)] as const));

  const live = claims.map((each) => ({ ...each, sample: whyNone ?? sampleOf(each, answers) }));
  const needsStored = live.some(({ sample, crash }) => 'reason' in sample || crash);
  const stored = needsStored ? await readStored(cluster, namespace) : undefined;
  const rows = live.map((each) => rowOf(each, stored?.get(keyOf(each.claim.metadata)), cluster.clock.now()));
  return { items: rows.sort((a, b) => b.rank - a.rank).map(({ item }) => item), missingRights: [...missing] };
}

function rowOf(
  { claim, crash, sample: live }: MountedClaim & { sample: Sample | UsageReason },
  stored: ClaimHistory | undefined,
  now: number,
): { item: DiskUsage; rank: number } {
  const [{ namespace, name }, { capacity }] = [claim.metadata, sizesOf(claim)];
  const history = stored && parseBytes(stored.capacity) === capacity ? stored : undefined;
  const latest = 'reason' in live ? history && samplesOf(history).at(-1) : live;
  const sample = crash ? sampleInCrash(crash, live, history, now) : latest;
  const crashed = crash && mayBeFull(sample) ? explainCrash(crash, { name, capacity }, sample) : undefined;
  const figures = sample ? figuresOf(sample, sample === live ? 'Kubelet' : 'VolumeSize') : 'reason' in live && live;
  const item = { namespace, name, capacity: formatBytes(capacity), ...figures, ...crashed };
  return { item, rank: crashed ? 2 : sample ? fullnessOf(sample) : -1 };
}

function noRight(right: string): UsageReason {
  return { reason: 'MissingRights', message: `You lack the right to ${right}.` };
}

async function askThroughProxy(cluster: Cluster, node: string): Promise<Answer> {
  const path = pathOf(NODES, { name: node }, 'proxy/stats/summary');
  const answer = await cluster.transport.jsonWithin(MAX_SUMMARY_BYTES, { method: 'GET', path, timeout: TIMEOUT });
  return (
    readSummary(answer?.value) ?? explainUsage('KubeletUnreachable', { node, cause: 'its answer is not a summary' })
  );
}

/** The samples that a VolumeSize has kept of each claim. */
async function readStored(cluster: Cluster, namespace?: string): Promise<Map<string, ClaimHistory>> {
  const stored = new Map<string, ClaimHistory>();
  for (const volumeSize of (await listVolumeSizes(cluster, namespace)) ?? [])
    for (const history of autoStatusOf(volumeSize)?.claims ?? [])
      stored.set(keyOf({ namespace: volumeSize.metadata.namespace, name: history.name }), history);
  return stored;
}

function figuresOf({ time, bytes, inodes }: Sample, source: DiskUsage['source']): Partial<DiskUsage> {
  return {
    usedBytes: bytes.used,
    availableBytes: bytes.total - bytes.used,
    usedPercent: percentOf(shareOf(bytes)),
    inodesUsedPercent: inodes && percentOf(shareOf(inodes)),
    sampledAt: timestamp(time),
    source,
  };
}
