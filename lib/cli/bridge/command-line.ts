// Reads another program's flags from its container, as the kubelet and then Go would.
import { posix } from 'node:path';
import { parseEndpoint } from '../../csi/endpoint.ts';
import { splitFlag } from '../../util/go-flags.ts';
import { printable } from '../../util/text.ts';
import type { Container } from './workload.ts';

/** Where a socket is, in terms that hold for every container of the pod. */
export interface Socket {
  mount: Pick<NonNullable<Container['volumeMounts']>[number], 'name' | 'subPath' | 'subPathExpr'>;
  /** Inside that mount. Empty if the mount is the socket itself. */
  file: string;
}

const DEFAULT_ADDRESS = '/run/csi/socket';
/** The kubelet's $(NAME), and a shell's ${NAME} and $NAME. */
const VARIABLE = /\$(?:\(([\w.-]+)\)|\{(\w+)\}|(\w+))/g;

/**
 * The last value of a flag. A switch without one reads as "true". A variable whose value is not in the template, such as
 * one from a ConfigMap, stays as it is written.
 */
export function flagOf(container: Container, name: string, namespace = ''): string | undefined {
  // Split again, since the whole line may be one argument of a shell.
  const words = [...(container.command ?? []), ...(container.args ?? [])].flatMap((text) => text.trim().split(/\s+/));
  const at = words.findLastIndex((word) => splitFlag(word)?.name === name);
  if (at < 0) return undefined;
  const next = words[at + 1];
  const value = splitFlag(words[at] ?? '')?.value ?? (next === undefined || splitFlag(next) ? 'true' : next);
  return expand(value.replace(/^(["'])(.*)\1$/, '$2'), variablesOf(container, namespace));
}

/** The socket that a sidecar calls, or why that cannot be told. `address` takes the place of its own flag. */
export function socketOf(container: Container, address?: string): Socket | Error {
  const text = address ?? flagOf(container, 'csi-address') ?? DEFAULT_ADDRESS;
  const fail = (why: string): Error =>
    new Error(
      `the socket of container ${container.name} is "${printable(text, 200)}", which ${why}: give its path in that container with --csi-address`,
    );
  if (text.includes('$')) return fail('depends on a variable whose value is not in the pod template');
  if (parseEndpoint(text)?.kind !== 'unix') return fail('is not a unix socket');

  const path = posix.resolve(container.workingDir ?? '/', text.replace(/^unix:/, ''));
  const [nearest] = (container.volumeMounts ?? [])
    .map((mount) => ({ ...mount, file: posix.relative(posix.resolve('/', mount.mountPath), path) }))
    .filter(({ file }) => file !== '..' && !file.startsWith('../'))
    .sort((a, b) => a.file.length - b.file.length);
  if (!nearest) return fail('is in none of its volumes');
  const { name, subPath, subPathExpr, file } = nearest;
  return { mount: { name, ...(subPath && { subPath }), ...(subPathExpr && { subPathExpr }) }, file };
}

export function isSameSocket(one: Socket | Error, other: Socket | Error): boolean {
  const pathOf = ({ mount, file }: Socket): string =>
    posix.join(mount.name, mount.subPath ?? mount.subPathExpr ?? '', file);
  return !(one instanceof Error || other instanceof Error) && pathOf(one) === pathOf(other);
}

/** Every port that a container may listen on. Few declare them all, so any number in a flag or a variable counts. */
export function portsOf(container: Container): number[] {
  const { ports, command, args, env, livenessProbe, readinessProbe, startupProbe } = container;
  const text = JSON.stringify([ports, command, args, env, livenessProbe, readinessProbe, startupProbe]);
  return Array.from(text.matchAll(/(?<!\d)\d{4,5}(?!\d)/g), Number);
}

function variablesOf({ env = [] }: Container, namespace: string): Map<string, string> {
  const variables = new Map<string, string>();
  for (const { name, value = '', valueFrom } of env) {
    if (!valueFrom) variables.set(name, expand(value, variables));
    else if (valueFrom.fieldRef?.fieldPath === 'metadata.namespace' && namespace) variables.set(name, namespace);
    else variables.delete(name);
  }
  return variables;
}

function expand(text: string, variables: Map<string, string>): string {
  return text.replace(
    VARIABLE,
    (written, inParentheses?: string, inBraces?: string, bare?: string) =>
      variables.get(inParentheses ?? inBraces ?? bare ?? '') ?? written,
  );
}
