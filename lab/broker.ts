import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { loadAll } from 'js-yaml';
import { passesFilter, type Filter } from '../lib/cli/check/knative.ts';
import { packageFile } from '../lib/util/package.ts';
import { LOOPBACK } from './ports.ts';

type Attributes = Record<string, string>;
interface Trigger {
  kind: string;
  spec: { filters: Filter[]; subscriber: { ref: { name: string } } };
}

export interface LabBroker {
  url: string;
  close: () => void;
}

/** The names of the Services that the Triggers in a shipped file send an event to. */
export function routerOf(file: string): (attributes: Attributes) => string[] {
  const triggers = (loadAll(readFileSync(packageFile(file), 'utf8')) as Trigger[]).filter(
    ({ kind }) => kind === 'Trigger',
  );
  return (attributes) =>
    triggers
      .filter(({ spec }) => passesFilter({ all: spec.filters }, attributes))
      .map(({ spec }) => spec.subscriber.ref.name);
}

/** Stands in for the Broker behind `serve source`: it answers at once, and delivers once. */
export async function startBroker(
  services: Record<string, { url: string }>,
  fateOf: (attributes: Attributes) => 'Delivered' | 'Lost' | 'Refused' = () => 'Delivered',
): Promise<LabBroker> {
  const [route, agent] = [routerOf('knative/source.yaml'), new Agent({ keepAlive: true })];
  const server = createServer((incoming, response) => {
    const headers = Object.entries(incoming.headers as Attributes).filter(([name]) => name.startsWith('ce-'));
    const attributes = Object.fromEntries(headers.map(([name, value]) => [name.slice(3), value]));
    const fate = fateOf(attributes);
    response.writeHead(fate === 'Refused' ? 503 : 202).end();
    if (fate !== 'Delivered') return;
    for (const { url } of route(attributes).flatMap((name) => services[name] ?? []))
      request(url, { method: 'POST', headers: Object.fromEntries(headers), agent }, (answer) => answer.resume())
        .on('error', () => {})
        .end();
  });
  await once(server.listen(0, LOOPBACK), 'listening');
  return {
    url: `http://${LOOPBACK}:${(server.address() as AddressInfo).port}`,
    close() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
}
