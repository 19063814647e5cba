import assert from 'node:assert/strict';
import type { Policy } from '../../lib/claim/policy.ts';
import { resizePhaseOf, sizesOf } from '../../lib/claim/progress.ts';
import { withoutConditions, withStatus } from '../../lib/claim/records.ts';
import type { Use } from '../../lib/claim/use.ts';
import type { Code } from '../../lib/csi/errors.ts';
import type { Call } from '../../lib/expansion/decide.ts';
import type { Driver } from '../../lib/expansion/facts.ts';
import { mergePatch } from '../../lib/kube/merge-patch.ts';
import type { Claim, PersistentVolume } from '../../lib/kube/objects.ts';
import { parseBytes } from '../../lib/units/quantity.ts';
import type { Tally } from './dice.ts';

export const GIB = 1024n ** 3n;
export const BACKOFF = { start: 1000, max: 60_000 };
const THRESHOLD = 4n * GIB;

export interface Profile {
  /** `Refusing` says that it is online. `Crossing` is online but for growth past the threshold. */
  kind: 'Online' | 'Offline' | 'Refusing' | 'Crossing' | 'AttachedOnly' | 'NodeOnly';
  needsNode: boolean;
}

export type Reply = { code: Exclude<Code, 'OK'>; works?: boolean } | { reports: 'Exact' | 'More' | 'Less' | 'Zero' };

export interface Flight {
  call: Call;
  deadline: number;
  /** The use during which the driver refused it. */
  refusedIn?: number;
  answer?: { code: Exclude<Code, 'OK'> } | { bytes: bigint; needsNode: boolean };
}

/** Written out again, so that a change to the product's list fails here. */
const LEAVES_DOUBT: Code[] = ['CANCELLED', 'DEADLINE_EXCEEDED', 'UNAVAILABLE', 'RESOURCE_EXHAUSTED', 'ABORTED'];

const goalOf = (call: Call) => (call.kind === 'Expand' ? call.size : call.className);
const capacityOf = ({ spec }: PersistentVolume) => parseBytes(spec!.capacity!.storage!)!;

/** One claim, its users and its driver, as they really are. Each rule is asserted here, on the truth and not on records. */
export class ModelWorld {
  readonly profile: Profile;
  readonly policy: Policy;
  readonly tally: Tally;
  now = Date.UTC(2030, 0);
  claim = {
    metadata: { name: 'data', namespace: 'app', uid: 'claim' },
    spec: { volumeName: 'pv', resources: { requests: { storage: '1Gi' } } },
    status: { phase: 'Bound', capacity: { storage: '1Gi' } },
  } as unknown as Claim;
  volume = {
    metadata: { name: 'pv', uid: 'volume' },
    spec: {
      capacity: { storage: '1Gi' },
      accessModes: ['ReadWriteOnce'],
      claimRef: { namespace: 'app', uid: 'claim' },
      csi: { driver: 'model', volumeHandle: 'disk' },
    },
  } as unknown as PersistentVolume;
  readonly disk: { bytes: bigint; className?: string } = { bytes: GIB };
  readonly classes = new Set(['gold', 'silver']);
  reachable = true;
  pod = false;
  attachment = false;
  /** Counts the edits and the comings and goings, and so orders them. */
  changes = 0;
  /** The change that began the present use. */
  inUseSince?: number;
  /** The last change before which the volume was attached. */
  #detachedAt = 0;
  flight?: Flight;
  /** What a stored outcome forbids: a call in this use, or a call before this time while nothing changes. */
  refusedIn?: number;
  backingOff?: { until: number; changes: number };
  readonly #inDoubt: Partial<Record<Call['kind'], bigint | string>> = {};

  constructor(profile: Profile, tally: Tally) {
    this.profile = profile;
    this.tally = tally;
    this.policy = {
      mode: profile.kind === 'AttachedOnly' ? 'AttachedOnly' : 'Auto',
      offlineWhenCrossing: profile.kind === 'Crossing' ? THRESHOLD : undefined,
      whenInUse: 'Defer',
      deferFor: [],
      warnings: [],
    };
  }

  get driver(): Driver {
    const advertised = this.profile.kind === 'Offline' ? 'Offline' : 'Online';
    if (!this.reachable) return { kind: 'Unreachable', cause: 'no socket', advertised };
    const expands = this.profile.kind === 'NodeOnly' ? 'Node' : 'Controller';
    return { kind: 'Connected', advertised, expands, modifies: true, singleNodeMultiWriter: false };
  }

  get use(): Use {
    const pod = { name: 'app', uid: 'pod', node: 'a', terminating: false, claims: ['data'], ephemeralClaims: [] };
    if (this.pod) return { kind: 'Pods', pods: [pod] };
    if (this.attachment) return { kind: 'Attachments', attachments: [{ name: 'csi-1', node: 'a', settled: true }] };
    return { kind: 'Free' };
  }

  /** The API server lets a request fall as far as it stays above the capacity. */
  request(gibibytes: number) {
    if (BigInt(gibibytes) * GIB <= sizesOf(this.claim).capacity) return;
    if (BigInt(gibibytes) * GIB < sizesOf(this.claim).request) this.tally.add('lowered');
    this.#edit({ resources: { requests: { storage: `${gibibytes}Gi` } } });
  }

  /** A class can be taken away only while none has been applied. */
  chooseClass(name: string | undefined) {
    if (name || !this.claim.status?.currentVolumeAttributesClassName) this.#edit({ volumeAttributesClassName: name });
  }

  setUse(use: { pod?: boolean; attachment?: boolean }) {
    this.changes++;
    if (this.attachment) this.#detachedAt = this.changes;
    Object.assign(this, use);
    this.inUseSince = this.pod || this.attachment ? (this.inUseSince ?? this.changes) : undefined;
  }

  /** The kubelet's next write, if it has one to make. */
  kubelet() {
    const phase = resizePhaseOf(this.claim);
    if (!this.pod) return;
    if (phase === 'NodeResizePending') {
      this.write(
        this.claim,
        withStatus(this.claim, { allocatedResourceStatuses: { storage: 'NodeResizeInProgress' } }),
      );
    } else if (phase === 'NodeResizeInProgress') {
      if (this.profile.kind === 'NodeOnly') this.#grow(capacityOf(this.volume));
      const status = { capacity: this.volume.spec?.capacity, allocatedResourceStatuses: undefined };
      this.write(this.claim, withStatus(withoutConditions(this.claim, 'FileSystemResizePending'), status));
    }
  }

  /** Undefined on a conflict. A stored object is replaced and never changed, so its identity is its version. */
  write(seen: Claim, next: Claim) {
    if (!mergePatch(seen, next)) return seen;
    if (seen !== this.claim) {
      this.tally.add('conflicts');
      return undefined;
    }
    assert.deepEqual(next.spec, seen.spec, "the claim's spec was edited");
    assert.ok(sizesOf(next).capacity >= sizesOf(seen).capacity, "the claim's capacity fell");
    assert.ok(sizesOf(next).capacity <= this.disk.bytes, 'the claim has more than the disk');
    assert.ok(sizesOf(next).capacity <= capacityOf(this.volume), 'the claim has more than its volume');
    return (this.claim = next);
  }

  writeVolume(seen: PersistentVolume, next: PersistentVolume) {
    if (!mergePatch(seen, next)) return seen;
    if (seen !== this.volume) return undefined;
    assert.ok(capacityOf(next) >= capacityOf(seen), "the volume's capacity fell");
    if (this.profile.kind !== 'NodeOnly')
      assert.ok(capacityOf(next) <= this.disk.bytes, 'the volume has more than the disk');
    return (this.volume = next);
  }

  /** A call reaches the driver. `began` and `locked` are the values of `changes` when its caller began and locked. */
  receive(call: Call, deadline: number, { began, locked }: { began: number; locked: number }) {
    const previous = this.flight;
    assert.ok(!previous || previous.answer || previous.deadline <= this.now, 'two calls overlap');
    const inDoubt = this.#inDoubt[call.kind];
    if (inDoubt) {
      this.tally.add(`${call.kind} repeated in doubt`);
      assert.equal(goalOf(call), inDoubt, 'the goal changed after an uncertain outcome');
    }
    // A size that the volume already records is in no doubt, whatever becomes of this call.
    if (call.kind === 'Modify' || call.size > capacityOf(this.volume)) this.#inDoubt[call.kind] = goalOf(call);

    if (call.kind === 'Expand') {
      // A use that begins after the lock may be missed by the last look. Only the driver can refuse that one.
      if (this.#mustBeFree(call.size)) assert.ok((this.inUseSince ?? Infinity) > locked, 'an unsafe call');
      assert.ok(!this.inUseSince || this.inUseSince !== this.refusedIn, 'a call in the use that was refused');
      if (this.profile.kind === 'AttachedOnly')
        assert.ok(this.attachment || this.#detachedAt > began, 'a call for a volume that was never seen attached');
      // Another size is no retry: it is a request that had to wait for an uncertain call to end.
      const isRetry = previous && goalOf(previous.call) === goalOf(call);
      if (isRetry && this.backingOff?.changes === this.changes)
        assert.ok(this.now >= this.backingOff.until, 'a retry came early');
    }
    return (this.flight = { call, deadline } as Flight);
  }

  /** The driver finishes its call, whether or not anyone still listens. */
  reply(reply: Reply) {
    const { flight } = this;
    if (!flight || flight.answer) return;
    const { call } = flight;
    const refuses = call.kind === 'Expand' && (this.profile.kind === 'Refusing' || this.#mustBeFree(call.size));
    if (refuses && this.inUseSince) {
      flight.refusedIn = this.inUseSince;
      reply = { code: 'FAILED_PRECONDITION' };
    }
    const doubtful = 'code' in reply && LEAVES_DOUBT.includes(reply.code);
    const works = 'code' in reply ? doubtful && reply.works : reply.reports !== 'Less' || call.kind === 'Modify';
    if (works && call.kind === 'Modify') this.disk.className = call.className;
    if (works && call.kind === 'Expand')
      this.#grow(call.size + ('reports' in reply && reply.reports === 'More' ? GIB : 0n));

    if (flight.deadline <= this.now) reply = { code: 'DEADLINE_EXCEEDED' };
    else if (!doubtful) this.#inDoubt[call.kind] = undefined;
    const reported = { Exact: this.disk.bytes, More: this.disk.bytes, Less: 1n, Zero: 0n };
    flight.answer =
      'code' in reply ? { code: reply.code } : { bytes: reported[reply.reports], needsNode: this.profile.needsNode };
  }

  #mustBeFree(size: bigint) {
    const { kind } = this.profile;
    return kind === 'Offline' || (kind === 'Crossing' && this.disk.bytes <= THRESHOLD && size > THRESHOLD);
  }

  #grow(bytes: bigint) {
    if (bytes > this.disk.bytes) this.disk.bytes = bytes;
  }

  #edit(spec: Claim['spec']) {
    this.changes++;
    this.claim = { ...this.claim, spec: { ...this.claim.spec, ...spec } };
  }
}
