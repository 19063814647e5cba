// Asks kubelets for their figures. A kubelet can replay the token that it is sent, so it never gets ours.
import type { IncomingMessage } from 'node:http';
import { Agent, get } from 'node:https';
import { createSecureContext } from 'node:tls';
import pLimit from 'p-limit';
import type { Cluster } from '../kube/cluster.ts';
import { findCondition } from '../kube/conditions.ts';
import { isForbidden, isNotFound } from '../kube/errors.ts';
import { NODES, resource } from '../kube/objects.ts';
import { readBody } from '../kube/response.ts';
import { TLS_FAILURE } from '../kube/transport.ts';
import { SECOND } from '../util/duration.ts';
import { parseJson } from '../util/errors.ts';
import { oncePerKey } from '../util/shared.ts';
import { userNameOf } from '../kube/access.ts';
import { explainUsage, type UsageReason } from './rules/reasons.ts';
import { MAX_SUMMARY_BYTES, readSummary, type Samples } from './summary.ts';

export type Answer = Samples | UsageReason;

export interface KubeletOptions {
  cluster: Pick<Cluster, 'get' | 'create' | 'clock'>;
  signal: AbortSignal;
  authority: () => Buffer | undefined;
  verify: boolean;
}

interface Access {
  token: string;
  agent: Agent;
}

/** It may read kubelets' figures, and nothing else. */
const STATS_ACCOUNT = 'csi-expander-stats';
/** The shortest that the API server allows. */
const TOKEN_SECONDS = 600;
const ACCOUNTS = resource<{ status: { token: string } }>('v1', 'ServiceAccount');

const TIMEOUT = 10 * SECOND;
/** A request that takes longer than `SLOW` stops counting as prompt, so that the next node need not wait for it. */
const AT_ONCE = { prompt: 16, all: 64 };
const SLOW = SECOND / 2;
const ADDRESS_TYPES = ['InternalIP', 'InternalDNS', 'Hostname', 'ExternalDNS', 'ExternalIP'];

export class Kubelets {
  readonly #options: KubeletOptions;
  readonly #all = pLimit(AT_ONCE.all);
  readonly #prompt = pLimit(AT_ONCE.prompt);
  /** Rounds that overlap share a request, so that those to a dead node do not pile up. */
  readonly #underWay = new Map<string, Promise<Answer>>();

  constructor(options: KubeletOptions) {
    this.#options = options;
  }

  /** A function that asks each node at most once. It rejects only if the API server fails, or the process stops. */
  newRound(): (node: string) => Promise<Answer> {
    let access: Promise<Access> | undefined;
    return oncePerKey((node) => this.#underWay.get(node) ?? this.#queue(node, (access ??= this.#access())));
  }

  #queue(node: string, access: Promise<Access>): Promise<Answer> {
    const answer = access
      .then((granted) => this.#all(() => this.#whenPrompt(() => this.#ask(node, granted))))
      .catch((error: unknown) => {
        if (!isForbidden(error) && !isNotFound(error)) throw error;
        return explainUsage('MissingRights', {});
      })
      .finally(() => this.#underWay.delete(node));
    this.#underWay.set(node, answer);
    return answer;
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
    const { cluster, authority, verify } = this.#options;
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
    const secureContext = createSecureContext({ ca: authority(), allowPartialTrustChain: true });
    return {
      token: status.token,
      agent: new Agent({ secureContext, rejectUnauthorized: verify, maxCachedSessions: 0 }),
    };
  }

  async #ask(node: string, { token, agent }: Access): Promise<Answer> {
    const { cluster, signal } = this.#options;
    // A tenant reads the cause, and a node chooses its own address. So nothing that answers there is quoted.
    const unreachable = (cause: string): UsageReason => explainUsage('KubeletUnreachable', { node, cause });
    const status = (await cluster.get(NODES, { name: node }, { signal }))?.status;
    if (!status) return unreachable('there is no such node');
    if (findCondition(status.conditions, 'Ready')?.status === 'Unknown') return unreachable('it has stopped reporting');
    const [host] = ADDRESS_TYPES.flatMap((type) => status.addresses?.find((each) => each.type === type)?.address ?? []);
    if (!host) return unreachable('the node has no address');
    // client-node's type spells the field "port", which is not its name on the wire.
    const port = (status.daemonEndpoints?.kubeletEndpoint as { Port?: number } | undefined)?.Port || 10250;

    const timeout = AbortSignal.timeout(TIMEOUT);
    try {
      const headers = { authorization: `Bearer ${token}`, accept: 'application/json' };
      const response = await new Promise<IncomingMessage>((resolve, reject) =>
        get({ host, port, path: '/stats/summary', headers, agent, signal: timeout }, resolve).on('error', reject),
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
      return TLS_FAILURE.test(code) ? explainUsage('KubeletUntrusted', { node, cause: code }) : unreachable(code);
    }
  }
}
