import type { Observer } from '../claim/observer.ts';
import type { Links } from '../csi/links.ts';
import type { CallObserver } from '../csi/metrics.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { Logger } from '../output/log.ts';
import type { Instance } from '../plugin/instances.ts';
import type { Plugin } from '../plugin/plugin.ts';
import type { Backoff } from './retry.ts';

/** What the expander works with. The functions and the sidecar differ only in what they put here. */
export interface Context {
  cluster: Cluster;
  observer: Observer;
  links: Links;
  log: Logger;
  backoff: Backoff;
  findInstances(plugin: Plugin): Promise<Instance[]>;
  hasOtherResizer(plugin: Plugin): Promise<boolean>;
  /** Asked before the lock is taken, and again just before each call. */
  mayCall(): boolean;
  onCall: CallObserver;
  /** A failed online call only backs off, whoever has the volume. So it needs no right to read pods. */
  retriesWhileInUse?: boolean;
  /** VolumeAttributesClasses are not ours to apply. */
  leavesClassesAlone?: boolean;
}
