// Format 2 stored a restart as a turn, in an annotation of its claim. This turns each into a VolumeOperation.
import { parseSize, parseTime } from '../api/annotations.ts';
import { markOf } from '../api/mark.ts';
import { NEXT_ANNOTATION, OPERATION_FINALIZER, TURN_ANNOTATION } from '../api/names.ts';
import { because } from '../api/rollout-reasons.ts';
import { storedJson } from '../api/stored.ts';
import { OPERATIONS, type VolumeOperationStatus } from '../api/volume-operation.ts';
import { NAME, object, required, STRING } from '../http/schema.ts';
import { ignoring, isConflict } from '../kube/errors.ts';
import { LEASES, type Claim } from '../kube/objects.ts';
import { SECOND } from '../util/duration.ts';
import { formatBytes } from '../util/quantity.ts';
import { printable } from '../util/text.ts';
import { isTerminating } from '../volume/pod-state.ts';
import { sizesOf } from '../volume/progress.ts';
import { holderNameOf, leasesFor, takeLease, type LeaseRef } from '../volume/rollout/lease.ts';
import { operationName, RESTART_STEPS, workloadTitleOf } from '../volume/rollout/operations.ts';
import { hasSize, nameOf, replicaOf, type Replica, type RolloutClient } from '../volume/rollout/rollout.ts';
import type { Snapshot } from '../volume/rollout/snapshot.ts';
import { changeClaim } from '../volume/rollout/writes.ts';
import { ordinalOf } from '../volume/stateful-set.ts';

const STEP_OF_PHASE = {
  Marked: 'Hold',
  Evicting: 'Evict',
  Withdrawing: 'Evict',
  Growing: 'Expand',
  Starting: 'Start',
  Failed: 'Expand',
};

interface Turn {
  /** "volumesize/NAME", or the arguments of a `resize`. */
  owner: string;
  size: string;
  phase: keyof typeof STEP_OF_PHASE;
  since: string;
  podUID: string;
  wasUp?: boolean;
  failures?: number;
  reason?: string;
  message?: string;
  /** It failed before its eviction, and was to be retried. */
  until?: string;
  /** We add this to a failed turn once that has an operation. */
  operation?: string;
}

const readTurn = storedJson<Turn>(
  object({
    owner: required(STRING),
    size: required(STRING),
    phase: required({ enum: Object.keys(STEP_OF_PHASE) }),
    since: required(STRING),
    podUID: required({ type: 'string', maxLength: 128 }),
    failures: { type: 'integer', minimum: 0, maximum: 2 ** 31 },
    reason: STRING,
    message: STRING,
    operation: NAME,
  }),
);

/** A `resize` that is still running renews its mark before less than this is left. */
const RENEWED_MARK = 25 * SECOND;

/** Resolves with the time at which to plan again, if there is a turn. A tenant can write one, so every check still runs. */
export async function migrateTurns(cluster: RolloutClient, snapshot: Snapshot): Promise<number | undefined> {
  const times: number[] = [];
  for (const claim of snapshot.objects.claims) {
    const turn = readTurn(claim.metadata.annotations?.[TURN_ANNOTATION]);
    const time = turn && (await migrate(cluster, turn, claim, snapshot));
    if (time !== undefined) times.push(time);
  }
  return times.length > 0 ? Math.min(...times) : undefined;
}

async function migrate(
  cluster: RolloutClient,
  turn: Turn,
  claim: Claim,
  snapshot: Snapshot,
): Promise<number | undefined> {
  const now = cluster.clock.now();
  const size = parseSize(turn.size);
  if (!size || !parseTime(turn.since)) return undefined;
  const replica = { ...replicaOf(claim, undefined, snapshot), size };
  const setTurn = async (value: string | null, more = {}): Promise<number> => {
    await changeClaim(cluster, claim, { annotations: { [TURN_ANNOTATION]: value, ...more } });
    return now;
  };

  if (turn.phase === 'Failed') {
    const ref = { namespace: snapshot.namespace, name: turn.operation ?? '' };
    // The snapshot has listed the operations before the claims, and another instance may have created it in between.
    const isListed = snapshot.objects.operations.some(({ metadata }) => metadata.name === ref.name);
    const stands = isListed || (turn.operation && (await cluster.get(OPERATIONS, ref)));
    if (turn.until || hasSize(replica) || (turn.operation && !stands)) return setTurn(null);
    if (stands) return undefined;
    // The turn stays for as long as its operation, or an instance that has yet to be upgraded would evict again.
    const { metadata } = await create(cluster, turn, replica, leasesFor([replica]));
    return setTurn(JSON.stringify({ ...turn, operation: metadata.name }));
  }

  if (!volumeSizeOf(turn)) {
    const expires = markOf(claim, now)?.expires ?? 0;
    if (expires > now + RENEWED_MARK) return expires - RENEWED_MARK;
    // Nobody is left who wants this pod to stop.
    if (runningPodOf(turn, replica)) return setTurn(null, { [NEXT_ANNOTATION]: null });
  }
  const from = `${turn.owner} for claim ${nameOf(replica)}`;
  const leases = new Map(leasesFor([replica]).map((lease) => [lease.name, lease]));
  for await (const { metadata, spec } of cluster.each(LEASES, { namespace: snapshot.namespace }))
    if (spec?.holderIdentity === from && !leases.has(metadata.name)) leases.set(metadata.name, { name: metadata.name });
  const operation = await create(cluster, turn, replica, [...leases.values()]);
  for (const lease of leases.values())
    await takeLease(cluster, snapshot.namespace, lease, { holder: holderNameOf(operation), from });
  return setTurn(null);
}

/** Its name follows from the turn, so a migration that was cut short finds it again. */
async function create(
  cluster: RolloutClient,
  turn: Turn,
  replica: Replica,
  leases: LeaseRef[],
): Promise<{ metadata: { name: string } }> {
  const { claim, set, pods, size } = replica;
  const { name, namespace, uid } = claim.metadata;
  const volumeSize = volumeSizeOf(turn);
  const podName = pods[0]?.metadata.name ?? (set ? `${set.metadata.name}-${ordinalOf(name) || 0}` : name);
  const hasFailed = turn.phase === 'Failed';
  const metadata = {
    namespace,
    name: operationName(name, uid, turn.podUID, hasFailed),
    finalizers: hasFailed ? [] : [OPERATION_FINALIZER],
  };
  const spec = {
    workload: workloadTitleOf(replica),
    requestedBy: { source: volumeSize ? 'VolumeSize' : 'Resize', volumeSize },
    pod: { name: podName, uid: turn.podUID, wasUp: turn.wasUp === true, readyTimeout: turn.wasUp ? '5m' : '1m' },
    claims: [
      { name, uid, from: formatBytes(sizesOf(claim).capacity), size: formatBytes(size), failures: turn.failures },
    ],
    steps: RESTART_STEPS,
    leases,
  };
  const status = statusOf(turn, replica, cluster.clock.now());
  await cluster.create(OPERATIONS, { metadata, spec, status }).catch(ignoring(isConflict));
  return { metadata };
}

function statusOf(turn: Turn, replica: Replica, now: number): VolumeOperationStatus {
  const { phase, reason = 'GrowthFailed', message = '' } = turn;
  const startTime = new Date(now).toISOString();
  // The API server refuses a year that has not four digits.
  const since = new Date(Math.max(0, Math.min(Date.parse(turn.since), now))).toISOString();
  const status = { step: STEP_OF_PHASE[phase], startTime };
  if (phase === 'Failed')
    return {
      ...status,
      phase,
      reason: printable(reason, 64),
      message: printable(message, 2000),
      completionTime: since,
    };
  const running = { ...status, phase: 'Running' as const, ...because('Marking', { claim: nameOf(replica) }) };
  if (phase === 'Marked') return running;
  // The turn's own eviction may still be on its way.
  const podVersion = runningPodOf(turn, replica)?.metadata.resourceVersion;
  return { ...running, podVersion, evictionTime: since, growthTime: phase === 'Starting' ? startTime : undefined };
}

function volumeSizeOf({ owner }: Turn): string | undefined {
  return /^volumesize\/([a-z0-9][-a-z0-9.]{0,252})$/.exec(owner)?.[1];
}

function runningPodOf({ podUID }: Turn, { pods }: Replica): Replica['pods'][number] | undefined {
  return pods.find((pod) => pod.metadata.uid === podUID && !isTerminating(pod));
}
