import { sleep, within } from '../../lib/util/sleep.ts';
import { MODE_ANNOTATION, WAITING_CONDITION } from '../../lib/api/names.ts';
import { awaitsNode, isGrowing, resizePhaseOf, sizesOf } from '../../lib/volume/progress.ts';
import { conditionOf, lockedUntil, ourConditions } from '../../lib/api/records.ts';
import { ignoring, isConflict, isNotFound } from '../../lib/kube/errors.ts';
import {
  ATTACHMENTS,
  CLAIMS,
  PODS,
  VOLUMES,
  type Claim,
  type Metadata,
  type Resource,
} from '../../lib/kube/objects.ts';
import { watch } from '../../lib/kube/watch.ts';
import { eventually } from '../../lab/eventually.ts';
import type { World } from '../../lab/world.ts';
import { createLogger } from '../../lib/util/log.ts';
import { MINUTE } from '../../lib/util/duration.ts';
import { parseBytes } from '../../lib/util/quantity.ts';
import type { Dice, Tally } from './dice.ts';
import type { Referee, VolumeKind } from './referee.ts';

const KINDS: VolumeKind[] = ['Offline', 'Online', 'Offline', 'Refusing'];
const PATIENCE = { timeout: 5 * MINUTE, interval: 500 };
const REREAD = 10_000;
const log = createLogger('test', 'silent');

/** Reports each change until `signal` aborts. */
export function follow<T extends { metadata: Metadata }>(
  { cluster }: World,
  resource: Resource<T>,
  signal: AbortSignal,
  onChange: (change: string, object: T) => void,
) {
  void watch(cluster, resource, { onChange, onGap() {} }, { signal, log });
}

/** Plays the users, the attacher and the kubelet. Each of their steps outlasts an API server that is away. */
export class Workload {
  readonly #world: World;
  readonly #referee: Referee;
  readonly #tally: Tally;
  readonly #tenants: { claim: Claim; dice: Dice; mebibytes: number }[] = [];
  /** When each resize that is under way began. */
  readonly #began = new Map<object, number>();
  /** Of each claim, as the watch last saw it. */
  readonly #versions = new Map<string, string>();

  constructor(world: World, referee: Referee, tally: Tally) {
    this.#world = world;
    this.#referee = referee;
    this.#tally = tally;
  }

  async prepare(volumes: number, dice: Dice, signal: AbortSignal) {
    const world = this.#world;
    await world.storageClass({ name: 'offline', annotations: { [MODE_ANNOTATION]: 'Offline' } });
    for (let at = 0; at < volumes; at++) {
      const kind = KINDS[at % KINDS.length]!;
      const claim = await world.claim({ size: '1Mi', spec: kind === 'Offline' ? { storageClassName: 'offline' } : {} });
      this.#referee.admit(claim.spec!.volumeName!, kind, at % 3 === 0);
      this.#tenants.push({ claim, dice: dice.for(claim.metadata.name), mebibytes: 1 });
    }

    const highest = new Map<string, bigint>();
    const check = (what: string, volume: string, quantity = '') => {
      const bytes = parseBytes(quantity)!;
      if (bytes < (highest.get(what) ?? 0n)) this.#referee.violations.push(`${what} fell to ${quantity}`);
      if (bytes > world.driver.volumes.sizeOf(volume)!) this.#referee.violations.push(`${what} is not ${quantity} yet`);
      highest.set(what, bytes);
    };
    follow(world, CLAIMS, signal, (_, { metadata, spec, status }) => {
      this.#versions.set(metadata.name, metadata.resourceVersion);
      check(`claim ${metadata.name}`, spec!.volumeName!, status?.capacity?.storage);
    });
    follow(world, VOLUMES, signal, (_, { metadata: { name }, spec }) =>
      check(`volume ${name}`, name, spec?.capacity?.storage),
    );
  }

  /** Every claim is resized again and again while `more` says so. It resolves when all have finished. */
  async run(more: () => boolean) {
    await Promise.all(
      this.#tenants.map(async (tenant) => {
        while (more()) {
          this.#began.set(tenant, Date.now());
          await this.#resize(tenant).finally(() => this.#began.delete(tenant));
        }
      }),
    );
  }

  /** On a slow machine kills can come faster than a call ends, and progress is promised only once they stop. */
  async noneOverdue() {
    while (Math.min(...this.#began.values()) < Date.now() - MINUTE) await sleep(500);
  }

  async #resize(tenant: { claim: Claim; dice: Dice; mebibytes: number }) {
    const { claim, dice } = tenant;
    const ask = (mebibytes: number) => this.#world.raise(claim, `${mebibytes}Mi`);
    const pause = () => sleep(dice.below(dice.pick([30, 300, 1500])));
    const edits = async () => {
      await pause();
      const called = this.#referee.nextCall(claim.spec!.volumeName!);
      await insist(() => ask((tenant.mebibytes += 4)));
      if (!dice.percent(60)) return;
      // A change of mind matters most while the driver is at work.
      await within(PATIENCE.timeout, `claim ${claim.metadata.name} got no call`, called);
      if (dice.percent(50)) await insist(() => ask((tenant.mebibytes += 4)));
      // The API server refuses this once the claim has grown, and then the larger request stands.
      else
        await ask(tenant.mebibytes - 2).then(
          () => this.#tally.add('lowered requests'),
          () => {},
        );
    };
    const uses = async () => {
      for (let left = dice.below(3); left > 0; left--) {
        await pause();
        await this.#use(claim, dice.percent(70), pause);
      }
    };
    await Promise.all([edits(), uses()]);
    await this.#finished(claim);
    this.#tally.add('resizes');
  }

  /** A pod comes and goes, and its attachment outlives it. */
  async #use(claim: Claim, attaches: boolean, pause: () => Promise<void>) {
    const world = this.#world;
    const { cluster } = world;
    const { name, namespace } = claim.metadata;
    const volume = claim.spec!.volumeName!;
    const spec = { attacher: world.driverName, nodeName: 'node-1', source: { persistentVolumeName: volume } };
    const remove = (resource: Resource<unknown>, ref: { name: string; namespace?: string }) =>
      insist(() => cluster.delete(resource, ref, { gracePeriodSeconds: 0 }).catch(ignoring(isNotFound)));

    await insist(() => world.pod({ name, claims: [claim] }).catch(ignoring(isConflict)));
    const asked = Date.now();
    this.#referee.useBegan(volume, lockedUntil(await insist(() => world.read(CLAIMS, claim)), asked));
    this.#tally.add('pods');
    if (attaches)
      await insist(() => cluster.create(ATTACHMENTS, { metadata: { name }, spec }).catch(ignoring(isConflict)));
    await pause();
    await pause();
    if (attaches) {
      await remove(PODS, { name, namespace });
      await pause();
      await this.#noticed(claim);
    }
    this.#referee.useEnds(volume);
    await (attaches ? remove(ATTACHMENTS, { name }) : remove(PODS, { name, namespace }));
  }

  /** The attachment stays until a function has had its chance to overlook it, however slow the machine. */
  async #noticed(claim: Claim) {
    await this.#until(claim, 'to grow, or to wait for its attachment', (latest) => {
      const waits = conditionOf(latest, WAITING_CONDITION)?.reason === 'Attached';
      return waits || !isGrowing(latest) || awaitsNode(latest) || this.#referee.violations.length > 0;
    });
  }

  async #finished(claim: Claim) {
    await this.#until(claim, 'to finish', async (latest) => {
      if (resizePhaseOf(latest) === 'NodeResizePending') await this.#expandOnNode(latest);
      const { request, capacity } = sizesOf(latest);
      if (capacity >= request && !resizePhaseOf(latest) && ourConditions(latest).length === 0) return true;
      throw new Error(JSON.stringify({ spec: latest.spec, status: latest.status }));
    });
  }

  /** It reads the claim again only after a change, or after a while in case the watch has missed one. */
  async #until(claim: Claim, what: string, check: (latest: Claim) => boolean | Promise<boolean>) {
    let last: { claim: Claim; version?: string; at: number } | undefined;
    const read = async () => {
      const version = this.#versions.get(claim.metadata.name);
      if (!last || last.version !== version || Date.now() > last.at + REREAD)
        last = { claim: await this.#world.read(CLAIMS, claim), version, at: Date.now() };
      return last.claim;
    };
    await eventually(`claim ${claim.metadata.name} ${what}`, async () => check(await read()), PATIENCE);
  }

  /** Guarded by the version, as the kubelet's write is, so that it cannot wipe out a newer lock. */
  async #expandOnNode(claim: Claim) {
    const { spec } = await this.#world.volumeOf(claim);
    const conditions = claim.status?.conditions?.filter(({ type }) => type !== 'FileSystemResizePending');
    const patch = {
      metadata: { resourceVersion: claim.metadata.resourceVersion },
      status: { capacity: spec?.capacity, allocatedResourceStatuses: null, conditions },
    };
    await this.#world.cluster.patch(CLAIMS, claim.metadata, patch, { subresource: 'status' });
  }
}

async function insist<T>(request: () => Promise<T>) {
  return (await eventually('the API server', async () => ({ result: await request() }), PATIENCE)).result;
}
