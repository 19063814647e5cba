import assert from 'node:assert/strict';
import { sizesOf } from '../../../lib/volume/progress.ts';
import { withoutConditions, withStatus } from '../../../lib/api/records.ts';
import type { Code } from '../../../lib/csi/errors.ts';
import type { Claim, PersistentVolume } from '../../../lib/kube/objects.ts';
import { GIBIBYTE, parseBytes } from '../../../lib/util/quantity.ts';
import type { ModelWorld } from './world.ts';

export const THRESHOLD = 4n * GIBIBYTE;

export type Reply = { code: Exclude<Code, 'OK'>; works?: boolean } | { reports: 'Exact' | 'More' | 'Less' | 'Zero' };

/** A call that has reached the driver. */
export interface Flight {
  /** Bytes, or the name of an attributes class. */
  goal: bigint | string;
  deadline: number;
  /** The value of `changes` when its caller took the lock. */
  locked: number;
  mustBeFree: boolean;
  /** The use during which the driver refused it. */
  refusedIn?: number;
  answer?: { code: Exclude<Code, 'OK'> } | { bytes: bigint };
}

/** Written out again, so that a change to the product's table fails here. */
const LEAVES_DOUBT: Code[] = ['CANCELLED', 'DEADLINE_EXCEEDED', 'UNAVAILABLE', 'RESOURCE_EXHAUSTED', 'ABORTED'];

const capacityOf = ({ spec }: PersistentVolume) => parseBytes(spec!.capacity!.storage!)!;

/** One claim and its disk, as they really are. Each rule is asserted here, on the truth and not on records. */
export class ModelVolume {
  readonly #world: ModelWorld;
  claim: Claim;
  volume: PersistentVolume;
  readonly disk: { bytes: bigint; className?: string } = { bytes: GIBIBYTE };
  attached = false;
  /** The change that began the present use. */
  inUseSince?: number;
  flight?: Flight;
  /** What a stored outcome forbids: a call in this use, or a call before this time while nothing changes. */
  refusedIn?: number;
  backingOff?: { until: number; edits: number };
  /** The last change before which the volume was attached. */
  #detachedAt = 0;
  readonly #inDoubt: Record<string, bigint | string | undefined> = {};
  readonly #answers: Record<string, number> = {};

  constructor(world: ModelWorld, name: string) {
    this.#world = world;
    this.claim = {
      metadata: { name, namespace: 'app', uid: name, resourceVersion: '0' },
      spec: { volumeName: name, resources: { requests: { storage: '1Gi' } } },
      status: { phase: 'Bound', capacity: { storage: '1Gi' } },
    };
    this.volume = {
      metadata: { name, uid: name, resourceVersion: '0' },
      spec: {
        capacity: { storage: '1Gi' },
        accessModes: ['ReadWriteOnce'],
        claimRef: { namespace: 'app', uid: name },
        csi: { driver: 'model', volumeHandle: name },
      },
    };
  }

  /** The driver is at work for a caller who still listens. */
  get isInCall() {
    return this.flight !== undefined && !this.flight.answer && this.flight.deadline > this.#world.now;
  }

  /** The API server lets a request fall as far as it stays above the capacity. */
  request(gibibytes: number) {
    const { capacity, request } = sizesOf(this.claim);
    if (BigInt(gibibytes) * GIBIBYTE <= capacity) return;
    if (BigInt(gibibytes) * GIBIBYTE < request) this.#world.tally.add('lowered');
    this.#edit({ resources: { requests: { storage: `${gibibytes}Gi` } } });
  }

  /** A class can be taken away only while none has been applied. */
  chooseClass(name: string | undefined) {
    if (name || !this.claim.status?.currentVolumeAttributesClassName) this.#edit({ volumeAttributesClassName: name });
  }

  /** Call it after any change to the pod, too. */
  setAttached(attached = this.attached) {
    const change = ++this.#world.changes;
    if (this.attached) this.#detachedAt = change;
    this.attached = attached;
    this.inUseSince = this.#world.isRunning || attached ? (this.inUseSince ?? change) : undefined;
  }

  /** The kubelet's next write, if it has one to make. */
  kubelet() {
    const phase = this.claim.status?.allocatedResourceStatuses?.storage;
    if (!this.#world.isRunning) return;
    if (phase === 'NodeResizePending') {
      this.storeClaim(withStatus(this.claim, { allocatedResourceStatuses: { storage: 'NodeResizeInProgress' } }));
    } else if (phase === 'NodeResizeInProgress') {
      if (this.#world.profile.kind === 'NodeOnly') this.#grow(capacityOf(this.volume));
      const status = { capacity: this.volume.spec?.capacity, allocatedResourceStatuses: undefined };
      this.storeClaim(withStatus(withoutConditions(this.claim, 'FileSystemResizePending'), status));
    }
  }

  storeClaim(next: Claim) {
    assert.deepEqual(next.spec, this.claim.spec, "the claim's spec was edited");
    assert.ok(sizesOf(next).capacity >= sizesOf(this.claim).capacity, "the claim's capacity fell");
    assert.ok(sizesOf(next).capacity <= this.disk.bytes, 'the claim has more than the disk');
    assert.ok(sizesOf(next).capacity <= capacityOf(this.volume), 'the claim has more than its volume');
    return (this.claim = this.#world.versioned(next));
  }

  storeVolume(next: PersistentVolume) {
    assert.ok(capacityOf(next) >= capacityOf(this.volume), "the volume's capacity fell");
    if (this.#world.profile.kind !== 'NodeOnly')
      assert.ok(capacityOf(next) <= this.disk.bytes, 'the volume has more than the disk');
    return (this.volume = this.#world.versioned(next));
  }

  /** A call reaches the driver. `began` and `locked` are the values of `changes` when its caller began and locked. */
  receive(goal: bigint | string, deadline: number, { began, locked }: { began: number; locked: number }) {
    const world = this.#world;
    const previous = this.flight;
    assert.ok(!this.isInCall, 'two calls overlap');
    const inDoubt = this.#inDoubt[typeof goal];
    if (inDoubt) {
      world.tally.add(`${typeof goal === 'bigint' ? 'Expand' : 'Modify'} repeated in doubt`);
      assert.equal(goal, inDoubt, 'the goal changed after an uncertain outcome');
    }
    // A size that the volume already records is in no doubt, whatever becomes of this call.
    if (typeof goal === 'string' || goal > capacityOf(this.volume)) this.#inDoubt[typeof goal] = goal;

    const mustBeFree = typeof goal === 'bigint' && this.#mustBeFree(goal);
    // A use that begins after the lock may be missed by the last look. Only the driver can refuse that one.
    if (mustBeFree) assert.ok((this.inUseSince ?? Infinity) > locked, 'an unsafe call');
    if (typeof goal === 'bigint') {
      assert.ok(!this.inUseSince || this.inUseSince !== this.refusedIn, 'a call in the use that was refused');
      if (world.profile.kind === 'AttachedOnly')
        assert.ok(this.attached || this.#detachedAt > began, 'a call for a volume that was never seen attached');
      // Another size is no retry: it is a request that had to wait for an uncertain call to end.
      if (previous?.goal === goal && this.backingOff?.edits === world.edits && !world.isHeld)
        assert.ok(world.now >= this.backingOff.until, 'a retry came early');
    }
    return (this.flight = { goal, deadline, locked, mustBeFree } as Flight);
  }

  /** The driver finishes its call, whether or not anyone still listens. */
  reply(reply: Reply) {
    const { flight } = this;
    if (!flight || flight.answer) return;
    const { goal } = flight;
    const expands = typeof goal === 'bigint';
    if (expands && this.inUseSince && (this.#world.profile.kind === 'Refusing' || this.#mustBeFree(goal))) {
      // Once it has refused the free volume a few times, its refusal says nothing about the use.
      if ((this.#answers['free bigint FAILED_PRECONDITION'] ?? 0) < 4) flight.refusedIn = this.inUseSince;
      reply = { code: 'FAILED_PRECONDITION' };
    }
    const works = 'code' in reply ? reply.works : reply.reports !== 'Less' || !expands;
    if (works && !expands) this.disk.className = goal;
    if (works && expands) this.#grow(goal + ('reports' in reply && reply.reports === 'More' ? GIBIBYTE : 0n));

    if (flight.deadline <= this.#world.now) reply = { code: 'DEADLINE_EXCEEDED' };
    const code = 'code' in reply ? reply.code : 'OK';
    const count = (what: string) => (this.#answers[what] = (this.#answers[what] ?? 0) + 1);
    if (flight.refusedIn === undefined) count(`free ${typeof goal} ${code}`);
    const isSteady = code === 'RESOURCE_EXHAUSTED' && count(`${typeof goal} ${code}`) >= 3;
    if (!LEAVES_DOUBT.includes(code) || isSteady) this.#inDoubt[typeof goal] = undefined;
    const reported = { Exact: this.disk.bytes, More: this.disk.bytes, Less: 1n, Zero: 0n };
    flight.answer = 'code' in reply ? { code: reply.code } : { bytes: reported[reply.reports] };
  }

  #mustBeFree(size: bigint) {
    const { kind } = this.#world.profile;
    return kind === 'Offline' || (kind === 'Crossing' && this.disk.bytes <= THRESHOLD && size > THRESHOLD);
  }

  #grow(bytes: bigint) {
    if (bytes > this.disk.bytes) this.disk.bytes = bytes;
  }

  #edit(spec: Claim['spec']) {
    this.#world.changes++;
    this.claim = this.#world.versioned({ ...this.claim, spec: { ...this.claim.spec, ...spec } });
  }
}
