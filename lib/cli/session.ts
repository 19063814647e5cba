import type { Cluster } from '../kube/cluster.ts';
import { isForbidden } from '../kube/errors.ts';
import type { Resource } from '../kube/objects.ts';
import { command, messageOf, printable } from '../output/text.ts';
import type { Terminal } from './terminal.ts';

/** What every command for people is given. */
export interface Session {
  cluster: Cluster;
  terminal: Terminal;
  /** From `-n`, or else the kubeconfig's. */
  namespace: string;
}

/** The object that the user named, or an error that says where it was looked for. */
export async function getNamed<T>({ cluster, namespace }: Session, resource: Resource<T>, name: string): Promise<T> {
  const object = await cluster.get(resource, { namespace, name });
  if (object) return object;
  const look = command`kubectl get ${resource.plural} -n ${namespace}`;
  throw new Error(
    `there is no ${resource.kind} "${printable(name)}" in namespace ${printable(namespace)}: choose another with -n, or see: ${look}`,
  );
}

/** The right whose lack caused `error`, such as "get persistentvolumes". Any other error is thrown again. */
export function missingRight(error: unknown): string {
  const [, verb, what] = /cannot (\w+) resource "([^"]+)"/.exec(messageOf(error)) ?? [];
  if (!isForbidden(error) || !verb) throw error;
  return `${verb} ${what}`;
}
