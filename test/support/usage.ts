import { askedSize } from '../../lib/volume/auto.ts';
import type { AutoSpec, VolumeSize, VolumeSizeSpec } from '../../lib/api/volume-size.ts';
import { MINUTE } from '../../lib/util/duration.ts';
import type { Crash } from '../../lib/usage/crash.ts';
import { decideUsage } from '../../lib/usage/rules/decide.ts';
import type { ClaimUsage } from '../../lib/usage/rules/facts.ts';
import { eventsAfter, statusAfter } from '../../lib/usage/rules/status.ts';

export const GI = 2 ** 30;
/** A Monday, at midnight. */
export const START = Date.parse('2026-01-05T00:00:00Z');

/** One VolumeSize through many rounds of the real rules, with nothing kept between them but its status. */
export class UsageRounds {
  readonly volumeSize: VolumeSize;
  readonly claims: ClaimUsage[];
  readonly events: string[] = [];
  readonly group;
  cap?: string;
  now = START;
  offline = true;
  writes = 0;
  /** Writes that only confirm the figures, which do not count among the others. */
  heartbeats = 0;

  constructor(auto: Partial<AutoSpec> = {}, spec: Partial<VolumeSizeSpec> = {}, gibibytes = [10]) {
    this.volumeSize = {
      metadata: { namespace: 'shop', name: 'db', uid: 'uid', resourceVersion: '1', creationTimestamp: '' },
      spec: {
        target: { kind: 'StatefulSet', name: 'db' },
        auto: { limit: '1000Gi', threshold: '80%', step: '25%', ...auto },
        ...spec,
      },
    };
    const capacity = BigInt(Math.max(0, ...gibibytes) * GI);
    this.group = { key: 'data-db-*', base: capacity, createdAt: 0, capacity };
    this.claims = gibibytes.map((size, at) => ({
      name: `data-db-${at}`,
      capacity: BigInt(size * GI),
      request: BigInt(size * GI),
      group: this.group,
      hasPod: true,
      recordedAt: 0,
      wasResized: false,
      sample: { reason: 'NoFigures', message: 'None yet.' },
    }));
  }

  get status() {
    return this.volumeSize.status?.auto ?? {};
  }

  get asked() {
    return askedSize(this.volumeSize, this.group);
  }

  decide() {
    const decision = decideUsage(this, this.volumeSize.spec.auto!);
    const status = statusAfter(decision, this);
    this.events.push(...eventsAfter(decision, this.status).map(({ reason }) => reason));
    const auto = this.volumeSize.status && { ...this.status, time: new Date(this.now).toISOString() };
    const volumeSize = { ...this.volumeSize, status: { auto } };
    if (status)
      this[
        statusAfter(decision, { volumeSize, claims: this.claims, now: this.now, offline: this.offline })
          ? 'writes'
          : 'heartbeats'
      ]++;
    if (status) this.volumeSize.status = { auto: status };
    return decision;
  }

  /** Some time later, the claims have these shares used. By default a file system is as large as its claim. */
  see(percents: number | number[], { after = MINUTE, gibibytes = 0, inodes = 0, inodesPercent = 1 } = {}) {
    this.now += after;
    for (const [at, percent] of [percents].flat().entries()) {
      const total = gibibytes * GI || Number(this.claims[at].capacity);
      const count = inodes || Math.floor(total / 16_384);
      this.claims[at].sample = {
        time: this.now,
        bytes: { used: Math.ceil((total * percent) / 100), total },
        inodes: { used: Math.ceil((count * inodesPercent) / 100), total: count },
      };
    }
    this.decide();
    return this;
  }

  /** A minute later, the first claim's container has just exited again, and the kubelet has no figures. */
  crash(crash: Partial<Crash> = {}, claim: Partial<ClaimUsage> = {}) {
    this.now += MINUTE;
    const pod = { namespace: 'shop', pod: 'db-0', podUid: 'uid', container: 'db' };
    Object.assign(this.claims[0], {
      crash: { ...pod, exitedAt: this.now, restartsAt: this.now + MINUTE, blamesDisk: false, ...crash },
      sample: { reason: 'NoFigures', message: 'None.' },
      wasMissed: false,
      ...claim,
    });
    this.decide();
    return this;
  }

  /** Does what the rollout would. */
  grow(claims = this.claims, size = this.asked ?? 0n) {
    for (const claim of claims.filter(({ capacity }) => capacity < size))
      Object.assign(claim, { capacity: size, request: size, recordedAt: this.now, wasResized: true });
    return this;
  }
}
