import { createHash } from 'node:crypto';

/** Seeded choices. A seed fixes what each actor chooses in turn; real processes still interleave as they please. */
export class Dice {
  readonly #seed: string;
  #throws = 0;

  constructor(seed: string) {
    this.#seed = seed;
  }

  /** Dice of its own for one actor, so that another's pace does not change its choices. */
  for(actor: string) {
    return new Dice(`${this.#seed}/${actor}`);
  }

  below(limit: number) {
    return createHash('sha256').update(`${this.#seed}/${this.#throws++}`).digest().readUInt32BE() % limit;
  }

  percent(chance: number) {
    return this.below(100) < chance;
  }

  pick<T>(choices: readonly T[]) {
    return choices[this.below(choices.length)]!;
  }
}

/** Counts by name, to show that a run met the faults that it claims to. */
export class Tally {
  readonly counts: Record<string, number> = {};

  add(name: string) {
    this.counts[name] = (this.counts[name] ?? 0) + 1;
  }
}
