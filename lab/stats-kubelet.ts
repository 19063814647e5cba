import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { AddressInfo } from 'node:net';
import type { KeyPair } from '../lib/certs/issue.ts';
import type { Cluster } from '../lib/kube/cluster.ts';
import { keyOf, NODES, type NamespacedRef } from '../lib/kube/objects.ts';
import { SECOND, timestamp } from '../lib/util/duration.ts';
import { LOOPBACK } from './ports.ts';

export interface VolumeFigures {
  /** Of the file system; 1 by default. */
  gibibytes?: number;
  percent: number;
  /** By default, each answer has a new sample, dated to the end of the present second. */
  time?: number;
  /** Replaces fields of the answer. */
  raw?: object;
}

/** The one route of a kubelet that `usage` asks, on loopback. */
export class StatsKubelet {
  readonly name: string;
  /** The bearer token of each request so far. */
  readonly tokens: string[] = [];
  /** Replaces the answer, or runs before it if it calls `answer`. */
  intercept?: (response: ServerResponse, answer: () => void) => unknown;
  /** What it says of pods that have no claim. */
  otherPods: object[] = [];
  readonly #volumes = new Map<string, VolumeFigures & { pvcRef: NamespacedRef }>();
  readonly #server: Server;

  private constructor(name: string, keyPair: KeyPair) {
    this.name = name;
    this.#server = createServer(keyPair, (request, response) => this.#serve(request, response));
  }

  /** It makes the Node, or gives an existing one its address. */
  static async start(cluster: Cluster, name: string, keyPair: KeyPair): Promise<StatsKubelet> {
    const kubelet = new StatsKubelet(name, keyPair);
    await once(kubelet.#server.listen(0, LOOPBACK), 'listening');
    const status = {
      addresses: [{ type: 'InternalIP', address: LOOPBACK }],
      daemonEndpoints: { kubeletEndpoint: { Port: (kubelet.#server.address() as AddressInfo).port } },
    };
    if (await cluster.get(NODES, { name })) await cluster.patch(NODES, { name }, { status }, { subresource: 'status' });
    else await cluster.create(NODES, { metadata: { name }, status });
    return kubelet;
  }

  report({ metadata: { namespace, name } }: { metadata: NamespacedRef }, figures: VolumeFigures): void {
    this.#volumes.set(keyOf({ namespace, name }), { ...figures, pvcRef: { namespace, name } });
  }

  stop(): void {
    this.#server.close().closeAllConnections();
  }

  #serve(request: IncomingMessage, response: ServerResponse): void {
    this.tokens.push(request.headers.authorization?.replace('Bearer ', '') ?? '');
    const answer = (): void => {
      if (request.url !== '/stats/summary') return void response.writeHead(404).end();
      const pods = Array.from(this.#volumes.values(), (figures) => ({ volume: [statsOf(figures)] }));
      const summary = { node: { nodeName: this.name }, pods: [...pods, ...this.otherPods] };
      response.setHeader('content-type', 'application/json').end(JSON.stringify(summary));
    };
    if (this.intercept) this.intercept(response, answer);
    else answer();
  }
}

function statsOf({ pvcRef, gibibytes = 1, percent, time, raw }: VolumeFigures & { pvcRef: NamespacedRef }): object {
  const capacityBytes = Math.round(gibibytes * 2 ** 30);
  const usedBytes = Math.ceil((capacityBytes * percent) / 100);
  const inodes = Math.round(gibibytes * 65_536);
  return {
    name: 'data',
    pvcRef,
    time: timestamp(time ?? Date.now() + SECOND),
    capacityBytes,
    usedBytes,
    availableBytes: capacityBytes - usedBytes,
    inodes,
    inodesUsed: 100,
    inodesFree: inodes - 100,
    ...raw,
  };
}
