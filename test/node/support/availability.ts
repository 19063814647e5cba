import { createInterface } from 'node:readline';
import type { ExecutionContext } from 'ava';
import { startKubectl, until } from './cluster.ts';

const LINE = `{.type} {.object.metadata.uid} {.object.metadata.name} {.object.status.conditions[?(@.type=="Ready")].status} {.object.metadata.deletionTimestamp}{"\\n"}`;

/** Follows every change of a namespace's pods, so that not even a short dip is missed. */
export class Availability {
  /** The fewest pods that were ready at once. A pod that is being deleted is not ready. */
  fewest = Infinity;
  /** For each pod, the seconds from its leaving to its successor's being ready. */
  readonly downtimes = new Map<string, number>();
  readonly #ready = new Set<string>();
  readonly #stopped = new Set<string>();
  readonly #leftAt = new Map<string, number>();

  /** Resolves once it has seen the `ready` pods that there are now. */
  static async watch(t: ExecutionContext, namespace: string, ready: number, selector = ''): Promise<Availability> {
    const seen = new Availability();
    const flags = [`--selector=${selector}`, '--watch', '--output-watch-events', `--output=jsonpath=${LINE}`];
    const watch = startKubectl('-n', namespace, 'get', 'pods', ...flags);
    t.teardown(() => watch.kill().then(() => {}));
    createInterface(watch.child.stdout).on('line', (line) => seen.#note(line));
    await until('the watch to begin', () => seen.#ready.size === ready);
    seen.fewest = ready;
    return seen;
  }

  /** When the pod left, and when its successor was ready. */
  absenceOf(pod: string): { from: number; to: number } {
    const from = this.#leftAt.get(pod) ?? NaN;
    return { from, to: from + 1000 * (this.downtimes.get(pod) ?? NaN) };
  }

  get ready(): number {
    return this.#ready.size;
  }

  /** How many pods were deleted. */
  get stops(): number {
    return this.#stopped.size;
  }

  get longestDowntime(): number {
    return Math.max(...this.downtimes.values());
  }

  get summary(): string {
    return [...this.downtimes].map(([pod, seconds]) => `${pod} was away for ${seconds.toFixed(1)} s`).join(', ');
  }

  #note(line: string): void {
    const [change, uid, pod, ready, deletedAt] = line.split(' ');
    const leaving = change === 'DELETED' || Boolean(deletedAt);
    const leftAt = this.#leftAt.get(pod);
    if (leaving) this.#stopped.add(uid);
    if (leaving && !leftAt) this.#leftAt.set(pod, Date.now());
    if (leaving || ready !== 'True') {
      this.#ready.delete(pod);
      this.fewest = Math.min(this.fewest, this.#ready.size);
      return;
    }
    this.#ready.add(pod);
    if (leftAt && !this.downtimes.has(pod)) this.downtimes.set(pod, (Date.now() - leftAt) / 1000);
  }
}
