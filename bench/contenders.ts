import { CLAIMS, type Claim } from '../lib/kube/objects.ts';
import { watch } from '../lib/kube/watch.ts';
import { startBroker } from '../lab/broker.ts';
import { LabFunction, startCli } from '../lab/cli.ts';
import { deliver, pingEvent } from '../lab/cloudevents.ts';
import type { LabDriver } from '../lab/driver.ts';
import { Program } from '../lab/program.ts';
import type { PluginOptions, World } from '../lab/world.ts';
import { createLogger } from '../lib/util/log.ts';
import { PLUGINS } from '../lib/api/plugin.ts';
import type { Bench } from './harness.ts';

/** The one user that all contenders run as, so that the API server treats them alike. */
export const CONTENDER = 'contender';

export const kubeconfigOf = ({ lab }: Bench): Promise<string> => lab.kubeconfigForUser(CONTENDER, ['system:masters']);

/** csi-resizer stands for election under its host's name, so two of them on one host would both lead. */
function startPeer({ peer = '' }: Bench, args: string[]): Program {
  if (!args.includes('--leader-election')) return new Program(peer, args);
  return new Program('unshare', [
    '--map-root-user',
    '--uts',
    'sh',
    '-c',
    'hostname "peer-$$" && exec "$@"',
    'sh',
    peer,
    ...args,
  ]);
}

export async function startResizer(
  bench: Bench,
  who: 'sidecar' | 'peer',
  driver: LabDriver,
  flags: string[] = [],
): Promise<Program> {
  const args = [`--csi-address=${driver.endpoint}`, `--kubeconfig=${await kubeconfigOf(bench)}`, ...flags];
  const program = who === 'peer' ? startPeer(bench, args) : startCli(['sidecar', ...args]);
  bench.atEnd(() => program.kill());
  return program;
}

/** `serve NAME`, or `run`. */
export async function startFunction(
  bench: Bench,
  name: string,
  options: { tls?: boolean; kubeconfig?: string; env?: NodeJS.ProcessEnv } = {},
): Promise<LabFunction> {
  const tls = options.tls ? await bench.lab.certificate() : undefined;
  const kubeconfig = options.kubeconfig ?? (await kubeconfigOf(bench));
  const program = await LabFunction.start(name === 'run' ? [name] : ['serve', name], { ...options, kubeconfig, tls });
  bench.atEnd(() => program.kill());
  return program;
}

/** Gives the world a plugin, with the status that `health` finds. */
export async function addPlugin(bench: Bench, world: World, options?: PluginOptions): Promise<void> {
  const { metadata } = await world.plugin(options);
  const health = await startFunction(bench, 'health');
  await deliver(health, pingEvent());
  await health.kill();
  // Nothing probes it again, and stale health would stop holds and evictions.
  await world.cluster.patch(PLUGINS, metadata, { status: { staleTime: null } }, { subresource: 'status' });
}

/** `serve source`, behind a stand-in for the Broker. */
export async function startSource(bench: Bench, services: Record<string, LabFunction>): Promise<LabFunction> {
  const broker = await startBroker(services);
  bench.atEnd(() => broker.close());
  return startFunction(bench, 'source', { env: { K_SINK: broker.url } });
}

/** `serve expand`, with the source that feeds it. */
export async function startExpand(bench: Bench): Promise<Program> {
  const expand = await startFunction(bench, 'expand');
  const source = await startSource(bench, { expand });
  void expand.ended.then(() => source.kill());
  return expand;
}

let nextSize = 1025;

/** Raises the claims at once, and resolves with the milliseconds until the last has its new capacity. */
export async function resizeAll(world: World, claims: Claim[], program: Program): Promise<number> {
  // Odd, so that it is never stored in another unit.
  const size = `${(nextSize += 2)}Mi`;
  const left = new Set(claims.map(({ metadata }) => metadata.name));
  const done = new AbortController();
  void program.ended.then(() => done.abort());
  let started = 0;
  let raised: Promise<unknown> | undefined;

  await watch(
    world.cluster,
    CLAIMS,
    {
      namespace: world.namespace,
      onGap: () => {
        started ||= performance.now();
        raised ??= Promise.all(claims.map((claim) => world.raise(claim, size)));
      },
      onChange: (_, claim) => {
        if (claim.status?.capacity?.storage === size) left.delete(claim.metadata.name);
        if (left.size === 0) done.abort();
      },
    },
    { signal: done.signal, log: createLogger('bench', 'warn') },
  );
  const elapsed = performance.now() - started;
  await raised;
  if (left.size > 0)
    throw new Error(`${program.name} ended with ${left.size} claims left:\n${program.output.slice(-2000)}`);
  return elapsed;
}
