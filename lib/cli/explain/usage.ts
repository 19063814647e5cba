// How full claims are, as far as the user's own rights can tell. Their credentials go only to the API server.
import pLimit from 'p-limit';
import { isBound, sizesOf } from '../../volume/progress.ts';
import { pathOf, type Cluster } from '../../kube/cluster.ts';
import { isForbidden, missingRight } from '../../kube/errors.ts';
import { CLAIMS, keyOf, NODES, type Claim, type NamespacedRef } from '../../kube/objects.ts';
import { messageOf, printable } from '../../util/text.ts';
import { autoStatusOf } from '../../volume/rollout/wanted.ts';
import { SECOND, timestamp } from '../../util/duration.ts';
import { formatBytes, parseBytes } from '../../util/quantity.ts';
import type { Answer } from '../../usage/kubelets.ts';
import { samplesOf } from '../../usage/rules/history.ts';
import { explainUsage, type UsageReason } from '../../usage/rules/reasons.ts';
import { mountedClaim, readNodes, sampleOf, type MountedClaim } from '../../usage/snapshot.ts';
import { fullnessOf, MAX_SUMMARY_BYTES, percentOf, readSummary, shareOf, type Sample } from '../../usage/summary.ts';
import { listVolumeSizes } from './inspect.ts';

/** The fields are public: `df -o json` prints them. It has either figures, or a reason and a message. */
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
  /** Fullest first. */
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
  const nodesOf = await readNodes(cluster, namespace).catch(lacking);
  const claims: MountedClaim[] = [];
  try {
    for await (const claim of only ? [only] : cluster.each(CLAIMS, { namespace }))
      if (isBound(claim)) claims.push(mountedClaim(claim, nodesOf?.get(keyOf(claim.metadata))));
  } catch (error) {
    const rights = [missingRight(error), ...missing].join(' and ');
    throw new Error(`you lack the right to ${rights} in ${namespace ? `namespace ${namespace}` : 'all namespaces'}`);
  }

  const noRight = (right: string): UsageReason => ({
    reason: 'MissingRights',
    message: `You lack the right to ${right}.`,
  });
  const ask = (node: string): Promise<Answer> =>
    askThroughProxy(cluster, node).catch((error: unknown) => {
      if (!isForbidden(error) || !messageOf(error).includes('"nodes/proxy"'))
        return { reason: 'KubeletUnreachable', message: `Node ${node}: ${printable(messageOf(error))}` };
      missing.add(PROXY_RIGHT);
      return noRight(PROXY_RIGHT);
    });
  const nodes = new Set(claims.flatMap((claim) => claim.nodes));
  const answers = new Map(await pLimit(NODES_AT_ONCE).map(nodes, async (node) => [node, await ask(node)] as const));

  const live = claims.map((each) => ({ ...each, sample: nodesOf ? sampleOf(each, answers) : noRight('list pods') }));
  const stored = live.some(({ sample }) => 'reason' in sample) ? await readStored(cluster, namespace) : undefined;
  const rows = live.map(({ claim, sample }) => {
    const { capacity } = sizesOf(claim);
    const named = { namespace: claim.metadata.namespace, name: claim.metadata.name, capacity: formatBytes(capacity) };
    if (!('reason' in sample)) return { item: { ...named, ...figuresOf(sample, 'Kubelet') }, rank: fullnessOf(sample) };
    const earlier = stored?.get(keyOf(named));
    if (earlier?.capacity !== capacity) return { item: { ...named, ...sample }, rank: -1 };
    return { item: { ...named, ...figuresOf(earlier, 'VolumeSize') }, rank: fullnessOf(earlier) };
  });
  return { items: rows.sort((a, b) => b.rank - a.rank).map(({ item }) => item), missingRights: [...missing] };
}

async function askThroughProxy(cluster: Cluster, node: string): Promise<Answer> {
  const path = pathOf(NODES, { name: node }, 'proxy/stats/summary');
  const answer = await cluster.transport.jsonWithin(MAX_SUMMARY_BYTES, { method: 'GET', path, timeout: TIMEOUT });
  return (
    readSummary(answer?.value) ?? explainUsage('KubeletUnreachable', { node, cause: 'its answer is not a summary' })
  );
}

/** The last sample that a VolumeSize has kept of each claim. */
async function readStored(cluster: Cluster, namespace?: string): Promise<Map<string, Sample & { capacity?: bigint }>> {
  const stored = new Map<string, Sample & { capacity?: bigint }>();
  for (const volumeSize of (await listVolumeSizes(cluster, namespace)) ?? []) {
    for (const history of autoStatusOf(volumeSize)?.claims ?? []) {
      const key = keyOf({ namespace: volumeSize.metadata.namespace, name: history.name });
      const sample = samplesOf(history).at(-1);
      if (sample) stored.set(key, { ...sample, capacity: parseBytes(history.capacity) });
    }
  }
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
