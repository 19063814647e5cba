import type { Reason } from '../api/reason.ts';
import type { Clock } from '../util/clock.ts';
import { formatDuration, SECOND } from '../util/duration.ts';
import { lowerFirst } from '../util/text.ts';
import type { Terminal, Tone } from './terminal.ts';

const REMINDER_INTERVAL = 30 * SECOND;
const LONGEST_POLL = 10 * SECOND;

/** Prints what happens during `resize` or `wait`, each line with the time since it began. */
export class ProgressPrinter {
  readonly #terminal: Terminal;
  readonly #clock: Clock;
  readonly #started: number;
  readonly #told = new Set<string>();
  #last = { message: '', at: 0, since: Infinity };

  constructor(terminal: Terminal, clock: Clock) {
    this.#terminal = terminal;
    this.#clock = clock;
    this.#started = clock.now();
  }

  /** Returns whether it is news, which the same `id` is only once. */
  happened(id: string, message: string, tone?: Tone): boolean {
    if (this.#told.has(id)) return false;
    this.#told.add(id);
    this.#say(message, tone);
    return true;
  }

  /** A wait that has lasted is polled less often. */
  pollInterval(shortest: number): number {
    return Math.min(Math.max((this.#clock.now() - this.#last.since) / 10, shortest), LONGEST_POLL);
  }

  /** The same wait is repeated only now and then. */
  waiting({ message }: Reason): void {
    const [at, isSame] = [this.#clock.now(), message === this.#last.message];
    if (isSame && at - this.#last.at <= REMINDER_INTERVAL) return;
    this.#last = { message, at, since: isSame ? this.#last.since : at };
    this.#say(`${isSame ? 'still ' : ''}${lowerFirst(message)}`);
  }

  #say(news: string, tone?: Tone): void {
    const elapsed = formatDuration(Math.round((this.#clock.now() - this.#started) / SECOND) * SECOND);
    this.#terminal.say(`${elapsed.padStart(8)}  ${lowerFirst(news)}`, tone);
  }
}
