import { markOf } from '../../../../lib/api/mark.ts';
import { NEXT_ANNOTATION, TURN_ANNOTATION, WHEN_IN_USE_ANNOTATION } from '../../../../lib/api/names.ts';
import { OPERATIONS } from '../../../../lib/api/volume-operation.ts';
import { VOLUME_SIZES } from '../../../../lib/api/volume-size.ts';
import { CLAIMS, LEASES, PODS } from '../../../../lib/kube/objects.ts';
import { MINUTE, SECOND } from '../../../../lib/util/duration.ts';
import { parseBytes } from '../../../../lib/util/quantity.ts';
import { isGrowing, sizesOf } from '../../../../lib/volume/progress.ts';
import { holderNameOf } from '../../../../lib/volume/rollout/lease.ts';
import { claimsNamedBy, hasGate } from '../../../../lib/volume/use.ts';
import type { Tally } from '../../dice.ts';
import { MAX_HOLD, type ModelCluster } from './cluster.ts';

/** Written out again, so that a change to the product's figure fails here. Stored times are rounded down. */
const GIVEN_UP_AFTER = 5 * MINUTE - SECOND;

const isRunning = (operation) => operation?.status.phase === 'Running';
const isOfTurn = ({ holderIdentity }) => holderIdentity?.startsWith('volumesize/');
const isOurs = ({ spec }) => spec.pod !== undefined;

/**
 * Judges each write by the truth. Nobody can heed what happens after the last read, so most rules ask whether a fact
 * has been true all the time since some earlier write.
 */
export class Referee {
  readonly violations: string[] = [];
  /** The UID of the pod whose turn an older release has begun, which knew no slots. */
  inherited?: string;
  readonly #cluster: ModelCluster;
  readonly #tally: Tally;
  /** For each fact that is true now, the version since which it has been. */
  #since = new Map<string, number>();
  /** For each fact that has ended, when it did. */
  readonly #endedAt = new Map<string, number>();
  /** By an operation's UID: a version before its last checks. */
  readonly #checkedAfter = new Map<string, number>();
  /** The operation that has announced an eviction, by the pod's version. */
  readonly #evictors = new Map<string, { name: string; uid: string }>();
  /** The UIDs of the operations whose eviction has landed. */
  readonly #hasEvicted = new Set<string>();
  /** The pods that we have stopped while they were ready, until they are again. */
  readonly #stopped = new Map<string, { awaitedUntil: number; operation?: string }>();
  /** By the name of each pod that we have stopped, until its volumes have grown: the operation's name and UID. */
  readonly #restarts = new Map<string, { name: string; uid: string; sentAt: number }>();
  /** By "claim size", the operation that has had the one eviction for that. */
  readonly #spent = new Map<string, string>();
  /** For each Lease, the UID of the operation that took it. A stale instance may take one for none, which holds nothing. */
  readonly #takers = new Map<string, string | undefined>();
  /** When each claim was written in the last second. */
  readonly #writes = new Map<string, number[]>();

  constructor(cluster: ModelCluster, tally: Tally) {
    this.#cluster = cluster;
    this.#tally = tally;
    cluster.api.listeners.add((change) => this.#observe(change));
    this.#updateFacts();
  }

  check(holds: unknown, violation: string) {
    if (!holds) this.violations.push(`${violation} (at version ${this.#cluster.api.version})`);
  }

  /** Called when an eviction or a deletion is sent. The result is called just before that stops the pod. */
  sent(how: 'Eviction' | 'Deletion', version: string) {
    const [evictor, sentAt] = [this.#evictors.get(version), this.#cluster.now];
    return (pod) => {
      const { name } = pod.metadata;
      const { doing } = this.#cluster.lifeOf(name);
      const operation = evictor && this.#cluster.api.get(OPERATIONS, evictor.name);
      const isAlive = isRunning(operation) && operation.metadata.uid === evictor.uid;
      this.check(isAlive, `${name} stops with no running operation`);
      this.check(how === 'Eviction' || doing === 'Crashed', `${name} is deleted while it is ${doing}`);
      this.#tally.add(`${how}s of ${doing} pods`);
      this.stopping(pod, sentAt, evictor?.uid);
      if (!isAlive) return;
      this.#judgeChoice(name, operation, sentAt);
      this.#judgeEviction(pod, operation);
      if (pod.metadata.uid !== this.inherited) this.#judgeSlot(name, operation, sentAt);
    };
  }

  /** A pod of another program is awaited only for a time, and only while its operation is on record. */
  stopping({ metadata: { name } }, sentAt = this.#cluster.now, operation?: string) {
    const cluster = this.#cluster;
    if (!cluster.serves(name)) return;
    const isAwaited = (fellow: string) =>
      cluster.peersOf(name).includes(fellow) || sentAt < this.#stopped.get(fellow)!.awaitedUntil;
    const down = cluster.fellowsOf(name).filter((fellow) => this.#stopped.has(fellow) && isAwaited(fellow));
    this.check(down.length === 0, `${name} stops while we have ${down.join()} down`);
    // One that has crashed before may have been ready for a moment only.
    const patience = cluster.lifeOf(name).crashes > 0 ? MINUTE : GIVEN_UP_AFTER;
    this.#stopped.set(name, { awaitedUntil: sentAt - cluster.staleness + patience, operation });
  }

  /** A request is about to be raised, by an instance whose reads may be as old as `readAfter`. */
  raising(claim, next, readAfter: number) {
    const { name } = claim.metadata;
    const { request } = sizesOf(next);
    const wasTrue = (fact: string) => this.#since.has(fact) || (this.#endedAt.get(fact) ?? 0) >= readAfter;
    this.check(request > sizesOf(claim).request, `the request of ${name} is lowered`);
    this.check(wasTrue(`${name} wants ${request}`), `${name} is raised to a size that is not wanted`);
    if (this.#cluster.modeOf(name) === 'Online' || isGrowing(claim)) return;
    this.check(wasTrue(`${name} is free`), `${name} is raised while it is in use`);
    const evadesGuard = next.metadata.annotations?.[WHEN_IN_USE_ANNOTATION] === 'Defer';
    this.check(!evadesGuard || !this.#cluster.isInUse(name), `${name} is raised past the webhook`);
  }

  /** What the engine has yet to clear away. */
  leftovers() {
    const { api } = this.#cluster;
    const those = (what: string, resource, test) =>
      api.list(resource).flatMap((each) => (test(each) ? `${what} ${each.metadata.name}` : []));
    return [
      ...those('a mark on', CLAIMS, (claim) => markOf(claim, this.#cluster.now)),
      ...those('Defer on', CLAIMS, ({ metadata }) => metadata.annotations?.[WHEN_IN_USE_ANNOTATION]),
      ...those('a gate on', PODS, hasGate),
      ...those('a holder of', LEASES, ({ metadata, spec }) => this.#takers.get(metadata.name) ?? isOfTurn(spec)),
      ...those('a finalizer on', OPERATIONS, ({ metadata }) => metadata.finalizers?.length),
    ];
  }

  /** The pods that still crash on a full disk, and the VolumeSizes that do not say where they stand. */
  unrescued() {
    const { api, podNames } = this.#cluster;
    const hasReason = ({ metadata, status }) =>
      status?.conditions[0].reason && status.conditions[0].observedGeneration === metadata.generation;
    return [
      ...podNames.filter((name) => this.#cluster.isFull(name)),
      ...api.list(VOLUME_SIZES).flatMap((each) => (hasReason(each) ? [] : each.metadata.name)),
    ];
  }

  /** What is left to do of all that is wanted. */
  unfinished() {
    const { api, podNames } = this.#cluster;
    const finished = api.list(OPERATIONS).filter(({ status }) => ['Succeeded', 'Cancelled'].includes(status.phase));
    const workloads = finished.map(({ spec }) => spec.workload);
    const namesOf = (objects) => objects.map(({ metadata }) => metadata.name);
    const isDone = (claim) =>
      sizesOf(claim).capacity >= this.#wantedSize(claim) &&
      !claim.metadata.managedFields?.length &&
      ![TURN_ANNOTATION, NEXT_ANNOTATION].some((key) => claim.metadata.annotations?.[key]);
    const isMet = ({ metadata, status }) =>
      status?.conditions[0].status === 'True' && status.observedGeneration === metadata.generation;
    return [
      ...namesOf(api.list(CLAIMS).filter((claim) => !isDone(claim))),
      ...namesOf(api.list(VOLUME_SIZES).filter((volumeSize) => !isMet(volumeSize))),
      ...namesOf(api.list(OPERATIONS).filter(isRunning)),
      ...podNames.filter((name) => this.#since.has(`${name} is down`)),
      ...new Set(workloads.filter((workload) => workloads.filter((each) => each === workload).length > 10)),
      ...this.leftovers(),
    ];
  }

  /** Whether the fact has been true since before the operation's last checks. */
  #wasKnown(fact: string, { metadata }) {
    return (this.#since.get(fact) ?? Infinity) <= this.#checkedAfter.get(metadata.uid)!;
  }

  /** Whether this pod may stop. */
  #judgeChoice(name: string, operation, sentAt: number) {
    const cluster = this.#cluster;
    const { doing, unreadySince } = cluster.lifeOf(name);
    const forbid = (fact: string) => this.check(!this.#wasKnown(fact, operation), `${name} stops while ${fact}`);
    const isDown = doing === 'Crashed' || (doing !== 'Ready' && sentAt - unreadySince >= GIVEN_UP_AFTER);
    const mayStop = doing === 'Ready' || doing === 'Unready' || (isDown && doing !== 'Restoring');
    this.check(mayStop, `${name} stops while it is ${doing}`);
    forbid(`a failure stands in ${cluster.setOf(name).application}`);
    forbid('pods are refused');
    const bounds = [
      ...cluster.peersOf(name).map((peer) => `${peer} is down`),
      ...operation.spec.claims.map((claim) => `the window of ${claim.name} is closed`),
    ];
    if (isDown && bounds.some((fact) => this.#since.has(fact))) this.#tally.add(`${doing} pods that could not wait`);
    if (isDown) return;

    for (const fact of bounds) forbid(fact);
    if (name !== cluster.leader) return;
    this.#tally.add(`restarts of a leader's ${cluster.layout.leader}`);
    for (const claim of cluster.peersOf(name).flatMap((peer) => cluster.claimsOf(peer))) {
      forbid(`${claim} is due`);
      forbid(`${claim} is being applied`);
    }
  }

  #judgeSlot(pod: string, { metadata }, sentAt: number) {
    const { api, now, staleness, layout } = this.#cluster;
    this.#restarts.set(pod, { ...metadata, sentAt });
    const awaitsDriver = ({ name, size }) => this.#volumeOf(api.get(CLAIMS, name)) < parseBytes(size)!;
    for (const [other, restart] of this.#restarts) {
      const operation = api.get(OPERATIONS, restart.name);
      const isOpen = isRunning(operation) && operation.metadata.uid === restart.uid;
      if (!isOpen || !operation.spec.claims.some(awaitsDriver) || now > restart.sentAt - staleness + MAX_HOLD)
        this.#restarts.delete(other);
    }
    const down = [...this.#restarts.keys()];
    this.check(down.length <= (layout.maxRestarts ?? Infinity), `${down.join()} wait for one driver`);
    if (down.length > 1) this.#tally.add('restarts side by side');
  }

  #judgeEviction(pod, operation) {
    const { metadata, spec } = operation;
    const { name } = pod.metadata;
    const wasKnown = (fact: string) => this.#wasKnown(fact, operation);
    this.#hasEvicted.add(metadata.uid);
    for (const claim of spec.claims) {
      const growth = `${claim.name} ${claim.size}`;
      this.check(!wasKnown(`${claim.name} is suspended`), `${name} stops while ${claim.name} is suspended`);
      this.check(!this.#spent.has(growth), `${name} is evicted twice for ${growth}`);
      this.#spent.set(growth, metadata.uid);
    }

    if (spec.claims.length > 1) this.#tally.add('restarts for two claims');
    // A claim that has only lately been cleared to grow may have been left out of the plan for a good reason.
    const plannedAt = Date.parse(operation.status.startTime) - this.#cluster.staleness;
    for (const claim of claimsNamedBy(pod).filter((each) => !spec.claims.some((own) => own.name === each))) {
      const dueSince = this.#cluster.api.log[(this.#since.get(`${claim} may join`) ?? Infinity) - 1]?.at;
      this.check(!(dueSince <= Math.max(plannedAt, this.#cluster.api.log[0].at)), `${name} restarts without ${claim}`);
    }
  }

  #observe({ resource, type, object, before }) {
    const { version } = this.#cluster.api;
    if (resource === PODS && this.#cluster.serves(object.metadata.name)) this.#stopped.delete(object.metadata.name);
    const why = resource === VOLUME_SIZES && object.status?.conditions[0].reason;
    if (why && why !== before?.status?.conditions[0].reason) this.#tally.add(`waits for ${why}`);
    if (resource === OPERATIONS && isOurs(object)) this.#observeOperation(object, before, type);
    if (resource === LEASES) this.#observeLease(object, before);
    if (resource === CLAIMS) this.#countWrite(object);
    const marker = resource === CLAIMS && JSON.parse(object.metadata.annotations?.[NEXT_ANNOTATION] ?? '{}').operation;
    if (marker && !this.#checkedAfter.has(`marked ${marker}`))
      for (const key of [marker, `marked ${marker}`]) this.#checkedAfter.set(key, version);
    if (resource !== LEASES && (resource !== VOLUME_SIZES || object.status === before?.status)) this.#updateFacts();
  }

  /** Two instances that undo each other's writes would otherwise go unnoticed. */
  #countWrite({ metadata: { name } }) {
    const times = [...(this.#writes.get(name) ?? []), this.#cluster.now].filter(
      (at) => at > this.#cluster.now - SECOND,
    );
    this.#writes.set(name, times);
    this.check(times.length < 20, `${name} is written again and again`);
  }

  #observeLease({ metadata, spec }, before) {
    const [was, is] = [before?.spec.holderIdentity, spec.holderIdentity];
    const runnerOf = (holder) =>
      this.#cluster.api.list(OPERATIONS).find((each) => isRunning(each) && holderNameOf(each) === holder)?.metadata.uid;
    const taker = this.#takers.get(metadata.name);
    this.check(was === is || !taker || taker !== runnerOf(was), `${was} has lost its Lease`);
    this.#takers.set(metadata.name, runnerOf(is));
  }

  #observeOperation(operation, before, type: string) {
    const { metadata, spec, status } = operation;
    if (!before) this.#checkedAfter.set(metadata.uid, this.#cluster.api.version);
    // Sparing the pod at an older version would not stop the eviction for the newer.
    this.check(!(Number(status.podVersion) < Number(before?.status.podVersion)), 'the version of the pod has fallen');
    if (status.podVersion && isRunning(operation)) this.#evictors.set(status.podVersion, metadata);
    const stop = this.#stopped.get(spec.pod.name);
    const isDeleted = metadata.deletionTimestamp || type === 'DELETED';
    if (stop && isDeleted && (stop.operation ?? metadata.uid) === metadata.uid) stop.awaitedUntil = 0;
    const isWithdrawn = status.phase === 'Cancelled' || isDeleted;
    // A size that has been corrected since the eviction has not had one.
    const growths = isWithdrawn ? [] : spec.claims.map(({ name, size }) => `${name} ${size}`);
    for (const [growth, uid] of this.#spent)
      if (uid === metadata.uid && !growths.includes(growth)) this.#spent.delete(growth);
    if (!isRunning(before) || isRunning(operation)) return;

    this.#tally.add(`${status.phase} ${status.reason}`);
    if (status.phase !== 'Cancelled' || metadata.deletionTimestamp || !this.#hasEvicted.has(metadata.uid)) return;
    // Otherwise the rule of one eviction could be kept by cancelling.
    const changes = this.#cluster.api.log.slice(this.#checkedAfter.get(metadata.uid) - 1);
    const isCause = ({ resource, type: change, object, before: earlier }) =>
      resource === VOLUME_SIZES
        ? change !== 'MODIFIED' || object.spec.size !== earlier.spec.size
        : resource === PODS && object.metadata.name === spec.pod.name && this.#isLetGo(object, spec.pod);
    this.check(changes.some(isCause), `${spec.pod.name} has been restarted in vain, for ${status.reason}`);
  }

  #isLetGo(pod, evicted) {
    return pod.metadata.uid !== evicted.uid && !hasGate(pod);
  }

  #askerOf({ metadata }) {
    return [...this.#cluster.targets].find(([, { claims }]) => claims.includes(metadata.name))![0];
  }

  #volumeSizeOf(claim) {
    return this.#cluster.api.get(VOLUME_SIZES, this.#askerOf(claim));
  }

  /** What the driver has grown it to. */
  #volumeOf(claim) {
    const { capacity, allocated = capacity } = sizesOf(claim);
    return allocated;
  }

  #wantedSize(claim) {
    const [declared, { request }] = [parseBytes(this.#volumeSizeOf(claim)?.spec.size ?? '0')!, sizesOf(claim)];
    return declared > request ? declared : request;
  }

  *#facts() {
    const { api, podNames } = this.#cluster;
    for (const name of podNames) if (!this.#cluster.serves(name)) yield `${name} is down`;
    if (this.#cluster.isOut('admission')) yield 'pods are refused';
    const failed = api.list(OPERATIONS).flatMap(({ spec, status }) => (status.phase === 'Failed' ? spec.claims : []));
    for (const claim of api.list(CLAIMS)) {
      const { name } = claim.metadata;
      const [wanted, { capacity, allocated = capacity }] = [this.#wantedSize(claim), sizesOf(claim)];
      const volumeSize = this.#volumeSizeOf(claim);
      yield `${name} wants ${wanted}`;
      if (!this.#cluster.isInUse(name)) yield `${name} is free`;
      if (volumeSize?.spec.suspend) yield `${name} is suspended`;
      if (volumeSize?.spec.restarts?.window) yield `the window of ${name} is closed`;
      if (this.#cluster.unapplied.has(this.#askerOf(claim))) yield `${name} is being applied`;
      if (allocated >= wanted) continue;
      if (failed.some((each) => each.name === name && parseBytes(each.size) === wanted))
        yield `a failure stands in ${claim.metadata.labels.app}`;
      const canJoin = this.#cluster.modeOf(name) === 'Offline' && allocated === capacity;
      if (!canJoin || !volumeSize || volumeSize.spec.suspend) continue;
      yield `${name} is due`;
      if (!volumeSize.spec.restarts?.window) yield `${name} may join`;
    }
  }

  #updateFacts() {
    const { api, now } = this.#cluster;
    const since = new Map(Array.from(this.#facts(), (fact) => [fact, this.#since.get(fact) ?? api.version]));
    for (const fact of this.#since.keys()) if (!since.has(fact)) this.#endedAt.set(fact, now);
    this.#since = since;
  }
}
