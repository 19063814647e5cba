import type { Clock } from '../util/clock.ts';
import type { Key } from './controller.ts';

export type Release = () => void;
type Admit = (release: Release | undefined) => void;
/** One namespace's waiting keys. */
type Line = Record<'urgent' | 'ordinary', Map<Key, Admit>>;

/**
 * A bounded number of places, shared fairly. Namespaces take turns, and each sends its urgent keys first. A few urgent
 * keys of each namespace also go before all turns; only a few, since a tenant can make any key urgent. The last
 * `reserved` places are only for those, and for namespaces that have no place.
 */
export class Pool {
  readonly #size: number;
  readonly #reserved: number;
  readonly #clock: Clock;
  /** Oldest first. */
  readonly #taken = new Set<{ since: number }>();
  readonly #takenBy = new Map<string, { all: number; early: number }>();
  /** By namespace, in the order of their turns. */
  readonly #lines = new Map<string, Line>();

  constructor(size: number, reserved: number, clock: Clock) {
    this.#size = size;
    this.#reserved = reserved;
    this.#clock = clock;
  }

  /** When the work that has had its place longest began. */
  get busySince(): number {
    const [oldest] = this.#taken;
    return oldest?.since ?? this.#clock.now();
  }

  /** Takes a place if one is free for this key. That skips no waiting key, since those get a place as soon as it is free. */
  tryEnter(key: Key): Release | undefined {
    return this.#hasRoom(key) ? this.#take(key) : undefined;
  }

  /** Resolves with a function that frees the place, or with undefined after `withdraw`. */
  enter(key: Key): Promise<Release | undefined> {
    return new Promise((admit) => {
      const release = this.tryEnter(key);
      if (release) admit(release);
      else this.#join(key, admit);
    });
  }

  withdraw(key: Key): void {
    this.#quit(key)?.(undefined);
  }

  /** Moves a waiting key that has become urgent ahead. */
  promote(key: Key): void {
    const admit = this.#quit(key);
    if (!admit) return;
    this.#join(key, admit);
    this.#admitWaiting();
  }

  #join(key: Key, admit: Admit): void {
    const line = this.#lines.get(namespaceOf(key)) ?? { urgent: new Map(), ordinary: new Map() };
    line[key.urgent ? 'urgent' : 'ordinary'].set(key, admit);
    this.#lines.set(namespaceOf(key), line);
  }

  #quit(key: Key): Admit | undefined {
    const line = this.#lines.get(namespaceOf(key));
    if (!line) return undefined;
    const admit = line.urgent.get(key) ?? line.ordinary.get(key);
    line.urgent.delete(key);
    line.ordinary.delete(key);
    if (line.urgent.size + line.ordinary.size === 0) this.#lines.delete(namespaceOf(key));
    return admit;
  }

  #goesEarly(key: Key): boolean {
    const early = this.#takenBy.get(namespaceOf(key))?.early ?? 0;
    return key.urgent === true && early < Math.max(1, Math.floor(this.#reserved / 2));
  }

  #hasRoom(key: Key): boolean {
    const mayUseReserve = this.#goesEarly(key) || !this.#takenBy.has(namespaceOf(key));
    return this.#taken.size < this.#size - (mayUseReserve ? 0 : this.#reserved);
  }

  #take(key: Key): Release {
    const [place, early] = [{ since: this.#clock.now() }, this.#goesEarly(key) ? 1 : 0];
    const counts = this.#takenBy.get(namespaceOf(key)) ?? { all: 0, early: 0 };
    this.#taken.add(place);
    this.#takenBy.set(namespaceOf(key), counts);
    counts.all += 1;
    counts.early += early;
    return () => {
      this.#taken.delete(place);
      counts.all -= 1;
      counts.early -= early;
      if (counts.all === 0) this.#takenBy.delete(namespaceOf(key));
      this.#admitWaiting();
    };
  }

  #admitWaiting(): void {
    for (const onlyEarly of [true, false]) {
      for (const [namespace, line] of this.#lines) {
        if (this.#taken.size >= this.#size) return;
        const [key] = (line.urgent.size > 0 ? line.urgent : line.ordinary).keys();
        if (!key || (onlyEarly && !this.#goesEarly(key)) || !this.#hasRoom(key)) continue;
        this.#quit(key)?.(this.#take(key));
        // To the back, where this loop meets it again after the others.
        if (this.#lines.delete(namespace)) this.#lines.set(namespace, line);
      }
    }
  }
}

const namespaceOf = (key: Key): string => key.namespace ?? '';
