import { isIPv6 } from 'node:net';
import { resolve } from 'node:path';

export type Endpoint = { kind: 'unix'; path: string } | { kind: 'tcp'; host: string; port: number };

const TCP = /^tcp:\/\/(?:\[([0-9a-fA-F:.]+)\]|([a-zA-Z0-9][a-zA-Z0-9.-]*)):(\d{1,5})$/;
const UNIX = /^(?:unix:(?:\/\/)?|(?![a-zA-Z][a-zA-Z0-9+.-]*:))([^\p{Cc}]+)$/u;
const FOLDER = /(?:^|\/)\.{0,2}$/;

/** Reads `tcp://host:port`, `unix:///path`, or a bare path as the CSI sidecars take it; undefined for anything else. */
export function parseEndpoint(text: string): Endpoint | undefined {
  const [, ipv6, name, digits] = TCP.exec(text) ?? [];
  if (ipv6 && !isIPv6(ipv6)) return undefined;
  const [host, port] = [ipv6 ?? name, Number(digits)];
  if (host) return port >= 1 && port <= 65535 ? { kind: 'tcp', host, port } : undefined;

  const path = UNIX.exec(text)?.[1];
  return path && !FOLDER.test(path) ? { kind: 'unix', path: resolve(path) } : undefined;
}

export function formatEndpoint(endpoint: Endpoint): string {
  if (endpoint.kind === 'unix') return `unix://${endpoint.path}`;
  return `tcp://${endpoint.host.includes(':') ? `[${endpoint.host}]` : endpoint.host}:${endpoint.port}`;
}
