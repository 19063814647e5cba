import { InvalidArgumentError, Option, type Command } from 'commander';
import { Cluster } from '../kube/cluster.ts';
import { loadKubeConfig, type ClusterChoice } from '../kube/config.ts';
import { ServerClock } from '../kube/server-clock.ts';
import { packageVersion } from '../util/package.ts';
import { parseDuration } from '../util/duration.ts';

export function addClusterOptions(command: Command): Command {
  return command
    .option('--kubeconfig <file>', "the cluster (default: KUBECONFIG, ~/.kube/config, or a pod's service account)")
    .option('--context <name>', 'the kubeconfig context to use');
}

/** A process has one cluster, so all its connections keep one time. */
export const CLUSTER_CLOCK = new ServerClock();

export function connect(choice: ClusterChoice): Cluster {
  return new Cluster(loadKubeConfig(choice, process.env), `csi-expander/${packageVersion()}`, CLUSTER_CLOCK);
}

/** An option whose value is milliseconds. */
export function durationOption(flags: string, description: string, fallback: string): Option {
  return new Option(flags, description).argParser(duration).default(duration(fallback), fallback);
}

function duration(text: string): number {
  const milliseconds = parseDuration(text);
  if (milliseconds === undefined || milliseconds <= 0)
    throw new InvalidArgumentError('Give a positive duration, such as 30s or 1m30s.');
  return milliseconds;
}

export function port(text: string): number {
  if (!/^\d{1,5}$/.test(text) || Number(text) > 65535) throw new InvalidArgumentError('Give a port, such as 8080.');
  return Number(text);
}

export function count(text: string): number {
  if (!/^[1-9]\d{0,5}$/.test(text)) throw new InvalidArgumentError('Give a whole number from 1 up, such as 10.');
  return Number(text);
}
