import type { Registry } from 'prom-client';
import type { Cluster } from '../kube/cluster.ts';
import type { Clock } from '../util/clock.ts';
import type { Logger } from '../util/log.ts';
import type { Recorder } from './recorder.ts';

/** What every function has from its process. */
export interface Host {
  cluster: Cluster;
  clock: Clock;
  recorder: Recorder;
  log: Logger;
  registry: Registry;
  /** Aborts on SIGTERM or SIGINT. */
  signal: AbortSignal;
}
