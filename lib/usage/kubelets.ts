// Asks kubelets for their figures. A kubelet can replay the token that it is sent, so it never gets ours.
import type { IncomingMessage } from 'node:http';
import { Agent, get } from 'node:https';
import { createSecureContext } from 'node:tls';
import pLimit from 'p-limit';
import type { Cluster } from '../kube/cluster.ts';
import { findCondition } from '../kube/conditions.ts';
import { isForbidden, isNotFound } from '../kube/errors.ts';
import { NODES, resource, type NamespacedRef } from '../kube/objects.ts';
import { readBody } from '../kube/response.ts';
import { TLS_FAILURE } from '../kube/transport.ts';
import { SECOND } from '../util/duration.ts';
import { parseJson } from '../util/errors.ts';
import { oncePerKey } from '../util/shared.ts';
import { userNameOf } from '../kube/access.ts';
import { readAuthority } from './authority.ts';
import { explainUsage, type UsageReason } from './rules/reasons.ts';
import { MAX_SUMMARY_BYTES, readSummary, type Samples } from './summary.ts';

export type Answer = Samples | UsageReason;

export interface KubeletOptions {
  cluster: Pick<Cluster, 'get' | 'create' | 'clock'>;
  signal: AbortSignal;
  authority: () => Buffer | undefined;
  /** A ConfigMap with more authorities than the cluster's. Each round reads it anew. */
  authorityMap?: NamespacedRef;
  verify: boolean;
}

interface Access {
  token: string;
  agent: Agent;
  /** Why `authorityMap` gave no authority. */
  problem?: string;
}

/** Or why a node cannot be asked. */
type Address = { host: string; port: number } | { cause: string };

/** It may read kubelets' figures, and nothing else. */
const STATS_ACCOUNT = 'csi-expander-stats';
/** The shortest that the API server allows. */
const TOKEN_SECONDS = 600;
const ACCOUNTS = resource<{ status: { token: string } }>('v1', 'ServiceAccount');

const TIMEOUT = 10 * SECOND;
/** A request that takes longer than `SLOW` stops counting as prompt, so that the next node need not wait for it. */
const AT_ONCE = { prompt: 16, all: 64 };
const SLOW = SECOND / 2;
/** PostgreSQL on a full disk is listed for little longer than this. */
const POLL_PERIOD = 50;
/** Tenants choose how many pods crash, so polls have a small share of their own. */
const POLLS_AT_ONCE = 8;
const ADDRESS_TYPES = ['InternalIP', 'InternalDNS', 'Hostname', 'ExternalDNS', 'ExternalIP'];

export class Kubelets {
  readonly #options: KubeletOptions;
  readonly #all = pLimit(AT_ONCE.all);
  readonly #prompt = pLimit(AT_ONCE.prompt);
  /** Rounds that overlap share a request, so that those to a dead node do not pile up. */
  readonly #underWay = new Map<string, Promise<Answer>>();
  readonly #polls = pLimit(POLLS_AT_ONCE);
  /** However many claims wait for a node, it gets one request at a time. */
  readonly #polled = new Map<string, Promise<Answer>>();

  constructor(options: KubeletOptions) {
    this.#options = options;
  }

  /** A function that asks each node at most once. It rejects only if the API server fails, or the process stops. */
  newRound(): (node: string) => Promise<Answer> {
    let access: Promise<Access> | undefined;
    return oncePerKey((node) => share(this.#underWay, node, () => this.#queue(node, (access ??= this.#access()))));
  }

  /** Like a round, but each call asks the kubelet anew, and lasts at least a period. The API server is asked only once. */
  newPoll(): (node: string) => Promise<Answer> {
    let access: Promise<Access> | undefined;
    const addressOf = oncePerKey((node) => this.#addressOf(node));
    const poll = async (node: string): Promise<Answer> => {
      const [granted, address] = await Promise.all([(access ??= this.#access()), addressOf(node)]);
      const period = this.#options.cluster.clock.sleep(POLL_PERIOD);
      return this.#ask(node, address, granted).finally(() => period);
    };
    return (node) => share(this.#polled, node, () => this.#polls(poll, node));
  }

  async #queue(node: string, access: Promise<Access>): Promise<Answer> {
    const granted = await access;
    return this.#all(() => this.#whenPrompt(async () => this.#ask(node, await this.#addressOf(node), granted)));
  }

  #whenPrompt(ask: () => Promise<Answer>): Promise<Answer> {
    return new Promise((resolve, reject) => {
      void this.#prompt(async () => {
        const ended = new AbortController();
        void ask()
          .then(resolve, reject)
          .finally(() => ended.abort());
        await this.#options.cluster.clock.sleep(SLOW, ended.signal);
      });
    });
  }

  async #access(): Promise<Access> {
    const { cluster, authority, authorityMap, verify } = this.#options;
    // The account is beside our own, wherever kustomize has put that.
    const username = await userNameOf(cluster);
    const namespace = /^system:serviceaccount:([^:]+):/.exec(username)?.[1] ?? 'csi-expander';
    const tokenRequest = {
      apiVersion: 'authentication.k8s.io/v1',
      kind: 'TokenRequest',
      metadata: { namespace, name: STATS_ACCOUNT },
      spec: { expirationSeconds: TOKEN_SECONDS },
    };
    const { status } = await cluster.create(ACCOUNTS, tokenRequest, { subresource: 'token' });
    const { certificates = [], problem } = authorityMap ? await readAuthority(cluster, authorityMap) : {};
    const trusted = [authority() ?? [], certificates].flat();
    const ca = trusted.length > 0 ? trusted : undefined;
    const secureContext = createSecureContext({ ca, allowPartialTrustChain: true });
    return {
      problem,
      token: status.token,
      agent: new Agent({ secureContext, rejectUnauthorized: verify, maxCachedSessions: 0 }),
    };
  }

  async #addressOf(node: string): Promise<Address> {
    const { cluster, signal } = this.#options;
    const status = (await cluster.get(NODES, { name: node }, { signal }))?.status;
    if (!status) return { cause: 'there is no such node' };
    if (findCondition(status.conditions, 'Ready')?.status === 'Unknown') return { cause: 'it has stopped reporting' };
    const [host] = ADDRESS_TYPES.flatMap((type) => status.addresses?.find((each) => each.type === type)?.address ?? []);
    if (!host) return { cause: 'the node has no address' };
    // client-node's type spells the field "port", which is not its name on the wire.
    const port = (status.daemonEndpoints?.kubeletEndpoint as { Port?: number } | undefined)?.Port || 10250;
    return { host, port };
  }

  async #ask(node: string, address: Address, { token, agent, problem }: Access): Promise<Answer> {
    // A tenant reads the cause, and a node chooses its own address. So nothing that answers there is quoted.
    const unreachable = (cause: string): UsageReason => explainUsage('KubeletUnreachable', { node, cause });
    if ('cause' in address) return unreachable(address.cause);

    const timeout = AbortSignal.timeout(TIMEOUT);
    try {
      const headers = { authorization: `Bearer ${token}`, accept: 'application/json' };
      const response = await new Promise<IncomingMessage>((resolve, reject) =>
        get({ ...address, path: '/stats/summary', headers, agent, signal: timeout }, resolve).on('error', reject),
      );
      if (response.statusCode !== 200) {
        response.destroy();
        return unreachable(`it answered ${response.statusCode}`);
      }
      const body = await readBody(response, MAX_SUMMARY_BYTES);
      return readSummary(parseJson(body)) ?? unreachable(`its answer is ${body ? 'not a summary' : 'too long'}`);
    } catch (error) {
      const { code = 'its answer broke off' } = error as NodeJS.ErrnoException;
      if (timeout.aborted) return unreachable(`no answer in ${TIMEOUT / SECOND}s`);
      if (!TLS_FAILURE.test(code)) return unreachable(code);
      return explainUsage('KubeletUntrusted', { node, cause: problem ? `${code}, and ${problem}` : code });
    }
  }
}

/** Joins the request to this node that is under way, or else makes one. */
function share(underWay: Map<string, Promise<Answer>>, node: string, ask: () => Promise<Answer>): Promise<Answer> {
  const answer =
    underWay.get(node) ??
    ask()
      .catch((error: unknown) => {
        if (!isForbidden(error) && !isNotFound(error)) throw error;
        return explainUsage('MissingRights', {});
      })
      .finally(() => underWay.delete(node));
  underWay.set(node, answer);
  return answer;
}
