import { Registry } from 'prom-client';
import { rolloutQueues } from '../../../../functions/rollout.ts';
import { WHEN_IN_USE_ANNOTATION } from '../../../../lib/api/names.ts';
import { ApiError, ConnectionError } from '../../../../lib/kube/errors.ts';
import { OUR_REQUEST } from '../../../../lib/kube/field-manager.ts';
import { ATTACHMENTS, CLAIMS, PODS } from '../../../../lib/kube/objects.ts';
import { Manager } from '../../../../lib/runtime/manager.ts';
import { MINUTE, SECOND } from '../../../../lib/util/duration.ts';
import { isGrowing } from '../../../../lib/volume/progress.ts';
import { ANSWER_PREFIX } from '../../../../lib/volume/dry-runs.ts';
import { claimsNamedBy } from '../../../../lib/volume/use.ts';
import { rolloutIndexes } from '../../../../lib/volumesize/router.ts';
import type { Tally } from '../../dice.ts';
import { merged } from './api.ts';
import type { ModelCluster } from './cluster.ts';
import type { Referee } from './referee.ts';

/** What befalls one request. A `Late` one arrives after `delay`, and a `Stale` one is answered after it. */
export type Mishap = { kind: 'Kill' | 'LostAnswer' | 'Late' | 'Stale'; delay: number };

export interface EvictionFault {
  /** It is late before its first step, or between the two; or a budget refuses it. */
  kind: 'Late' | 'Split' | 'Budget' | 'LostAnswer';
  delay: number;
  killsSender: boolean;
}

export interface Stage {
  cluster: ModelCluster;
  referee: Referee;
  tally: Tally;
  /** For the next evictions and deletions of pods, whoever sends them. */
  evictionFaults: EvictionFault[];
}

const NEVER = () => new Promise<never>(() => {});

/** The API server's two steps. The first adds a condition, and the second is conditional on the version that this made. */
async function evict({ api, clock }: ModelCluster, name: string, preconditions, gap: number, onDelete) {
  const { status } = api.expect(PODS, name, preconditions);
  const others = status.conditions?.filter(({ type }) => type !== 'DisruptionTarget') ?? [];
  const conditions = [...others, { type: 'DisruptionTarget', status: 'True' }];
  const { metadata } = api.patch(PODS, name, { status: { conditions } });
  await clock.sleep(gap);
  const pod = api.expect(PODS, name, metadata);
  if (!pod.metadata.deletionTimestamp) onDelete(pod);
}

function selecting({ namespace, fieldSelector = '' }) {
  const [, name] = /metadata\.name=([^,]+)/.exec(fieldSelector) ?? [];
  const [, phase] = /status\.phase=([^,]+)/.exec(fieldSelector) ?? [];
  return ({ metadata, status }) =>
    (!namespace || metadata.namespace === namespace) &&
    (!name || metadata.name === name) &&
    (!phase || status?.phase === phase);
}

function budgetRefusal() {
  return new ApiError(429, {
    details: { causes: [{ reason: 'DisruptionBudget', message: 'The budget allows none' }] },
  });
}

/** One process of the real engine, fed by the real manager. Once it is killed, no request or timer of its returns. */
export class Instance {
  /** By the number of the request. */
  readonly mishaps = new Map<number, Mishap>();
  /** Until when the watches of each kind deliver nothing. */
  readonly lags = new Map<object, number>();
  requests = 0;
  /** When its successor starts, if it has been killed. */
  replacedAt?: number;
  readonly #stage: Stage;
  readonly #watches = new Set<() => void>();

  constructor(stage: Stage) {
    this.#stage = stage;
    const { cluster, referee } = stage;
    const clock = {
      now: () => cluster.now,
      sleep: (milliseconds, signal) => cluster.clock.sleep(milliseconds, signal).then(() => this.#alive()),
    };
    const client = { ...this.#reads(), ...this.#writes(), clock };
    // The queue retries whatever is thrown, and so would hide a bug.
    const warn = (fields, message) =>
      referee.check(/lost|modified|exists|not found/.test(fields.cause), `${message}: ${JSON.stringify(fields)}`);
    const log = { warn, error: warn };
    const { signal } = new AbortController();
    const host = { cluster: client, clock, log, signal, registry: new Registry(), recorder: { record() {} } };
    const indexes = rolloutIndexes();
    const [queue] = rolloutQueues(host, { indexes });
    const controllers = [{ queue, sweepInterval: 5 * MINUTE }];
    void new Manager({ cluster: client, log, controllers, indexes: Object.values(indexes) }).run(signal);
  }

  kill(downtime: number) {
    this.#stage.tally.add('kills');
    this.replacedAt ??= this.#stage.cluster.now + downtime;
    this.endWatches();
  }

  endWatches() {
    for (const end of this.#watches) end();
  }

  #alive() {
    return this.replacedAt === undefined ? undefined : NEVER();
  }

  async #request(serve: () => unknown) {
    const { cluster, tally } = this.#stage;
    const { kind, delay = 0 } = this.mishaps.get(++this.requests) ?? {};
    if (kind === 'Kill') this.kill(delay);
    else if (kind) tally.add(`${kind} requests`);
    if (kind === 'Late' || kind === 'Stale') cluster.staleness += delay;
    await this.#alive();
    await cluster.clock.sleep(1 + Math.floor(cluster.random() * 20) + (kind === 'Late' ? delay : 0));
    try {
      return await serve();
    } finally {
      if (kind === 'Stale') await cluster.clock.sleep(delay);
      await this.#alive();
      if (kind === 'LostAnswer') await Promise.reject(new ConnectionError('the answer was lost'));
    }
  }

  #reads() {
    const { api } = this.#stage.cluster;
    const list = async (resource, { namespace, fieldSelector, onVersion } = {}) => {
      const [version, items] = await this.#request(() => [api.version, api.list(resource, namespace)]);
      onVersion?.(`${version}`);
      return items.filter(selecting({ fieldSelector }));
    };
    return {
      list,
      get: (resource, { name }) => this.#request(() => api.get(resource, name)),
      async *each(resource, selection) {
        yield* await list(resource, selection);
      },
      async *rows(_, columns, __, onVersion) {
        for (const { metadata, spec } of await list(ATTACHMENTS, { onVersion })) {
          const cells = { Name: metadata.name, Attacher: spec.attacher, PV: spec.source.persistentVolumeName };
          yield columns.map((column) => cells[column]);
        }
      },
      currentVersion: () => this.#request(() => `${api.version}`),
      changes: (resource, version, selection) => this.#request(() => this.#watch(resource, Number(version), selection)),
    };
  }

  async *#watch(resource, version: number, { signal, ...selection }) {
    const { cluster } = this.#stage;
    const { api, clock } = cluster;
    const isSelected = selecting(selection);
    const matches = (change) => change.resource === resource && isSelected(change.object);
    let [endsAt, woken] = [clock.now() + Math.round(MINUTE * (1 + cluster.random())), new AbortController()];
    const wake = (change) => matches(change) && woken.abort('woken');
    const end = () => ((endsAt = 0), woken.abort('woken'));
    api.listeners.add(wake);
    this.#watches.add(end);
    signal.addEventListener('abort', end);
    try {
      while (clock.now() < endsAt && !signal.aborted) {
        while (version < api.version && !matches(api.log[version])) version++;
        const change = api.log[version];
        const dueAt = change ? Math.max(change.at + 5, this.lags.get(resource) ?? 0) : Infinity;
        woken = new AbortController();
        if (dueAt > clock.now()) await clock.sleep(Math.min(dueAt, endsAt) - clock.now(), woken.signal);
        else yield api.log[version++];
      }
    } finally {
      api.listeners.delete(wake);
      this.#watches.delete(end);
      signal.removeEventListener('abort', end);
    }
    await this.#alive();
  }

  #writes() {
    const { cluster } = this.#stage;
    const { api } = cluster;
    return {
      create: (resource, body, options = {}) => {
        if (options.subresource === 'eviction')
          return this.#stop('Eviction', body.metadata.name, body.deleteOptions.preconditions, options);
        if (resource !== PODS) return this.#request(() => api.create(resource, body));
        if (body.metadata.name) return this.#request(() => this.#admitSuccessor(body));
        const answer = () => JSON.stringify({ holds: claimsNamedBy(body).some((claim) => cluster.holds(claim)) });
        return this.#request(() => cluster.isOut('webhook') || options.onWarning(ANSWER_PREFIX + answer()));
      },
      patch: (resource, { name }, patch, { dryRun } = {}) =>
        this.#request(() => {
          const object = api.expect(resource, name, patch.metadata);
          if (dryRun) return object;
          return api.patch(resource, name, resource === CLAIMS && patch.spec ? this.#admit(object, patch) : patch);
        }),
      delete: (resource, { name, uid }, { preconditions = { uid } } = {}, options = {}) =>
        resource === PODS
          ? this.#stop('Deletion', name, preconditions, options)
          : this.#request(() => api.delete(resource, name, preconditions)),
    };
  }

  /** That its name is taken comes out only after admission. */
  #admitSuccessor(pod) {
    const { cluster } = this.#stage;
    if (cluster.isOut('admission')) throw new ApiError(403, { message: 'violates PodSecurity "restricted:latest"' });
    if (cluster.api.get(PODS, pod.metadata.name)) throw new ApiError(409, { message: 'it already exists' });
    return pod;
  }

  /** The validating webhook, and the field manager. */
  #admit(claim, patch) {
    const { cluster, referee } = this.#stage;
    const { name } = claim.metadata;
    const next = merged(claim, patch);
    referee.raising(claim, next, cluster.now - cluster.staleness);
    const isDeferred = next.metadata.annotations?.[WHEN_IN_USE_ANNOTATION] === 'Defer';
    if (cluster.modeOf(name) === 'Offline' && cluster.isInUse(name) && !isGrowing(claim) && !isDeferred)
      throw new ApiError(403, { message: 'admission webhook "validate.csi-expander.dev" denied the request' });
    return merged(patch, { metadata: { managedFields: [OUR_REQUEST] } });
  }

  #stop(how: 'Eviction' | 'Deletion', name: string, preconditions, { dryRun, signal }) {
    const { cluster, referee, tally, evictionFaults } = this.#stage;
    const isRefused = () => how === 'Eviction' && cluster.isProtected(name);
    const admit = () => {
      const pod = cluster.api.expect(PODS, name, preconditions);
      if (isRefused()) throw budgetRefusal();
      return pod;
    };
    if (dryRun) return this.#request(admit);
    // An eviction that will be refused leaves the fault to the deletion that may follow it.
    const { kind: planned, delay = 0, killsSender } = (isRefused() ? undefined : evictionFaults.shift()) ?? {};
    // A deletion has one step, and asks no budget.
    const kind = how === 'Deletion' && (planned === 'Split' || planned === 'Budget') ? 'Late' : planned;
    const judge = referee.sent(how, preconditions.resourceVersion);
    const land = (pod) => {
      judge(pod);
      cluster.stop(name);
    };
    const answer = this.#request(async () => {
      if (kind) tally.add(`${kind} ${how.toLowerCase()}s`);
      if (killsSender) this.kill(SECOND);
      if (kind === 'Late') await cluster.clock.sleep(delay);
      if (kind === 'Budget') throw budgetRefusal();
      const pod = admit();
      if (how === 'Eviction') await evict(cluster, name, preconditions, kind === 'Split' ? delay : 2, land);
      else if (cluster.stays(name)) land(pod);
      if (kind === 'LostAnswer') await NEVER();
    });
    // The request goes on, whether or not its sender still listens.
    const abandoned = new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
    return Promise.race([answer, abandoned]);
  }
}
