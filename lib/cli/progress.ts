import type { Clock } from '../util/clock.ts';
import { WAITING_FOR } from '../api/rollout-reasons.ts';
import { lowerFirst } from '../util/text.ts';
import type { NewEvent } from '../runtime/recorder.ts';
import { formatDuration, SECOND } from '../util/duration.ts';
import type { Terminal, Tone } from './terminal.ts';

const REMINDER_INTERVAL = 30 * SECOND;
const GOOD_NEWS = ['Grown', 'ReplicaReady'];

/** Prints what happens during `resize`, each line with the time since it began. */
export class ProgressPrinter {
  readonly #terminal: Terminal;
  readonly #clock: Clock;
  readonly #started: number;
  #last = { message: '', at: 0 };

  constructor(terminal: Terminal, clock: Clock) {
    this.#terminal = terminal;
    this.#clock = clock;
    this.#started = clock.now();
  }

  happened({ type, reason, message }: NewEvent): void {
    this.#say(lowerFirst(message), type === 'Warning' ? 'warning' : GOOD_NEWS.includes(reason) ? 'good' : 'plain');
  }

  /** The same wait is repeated only now and then. */
  waiting(message: string): void {
    const [at, isSame] = [this.#clock.now(), message === this.#last.message];
    if (isSame && at - this.#last.at <= REMINDER_INTERVAL) return;
    this.#last = { message, at };
    this.#say(`${isSame ? 'still ' : ''}${message.startsWith(WAITING_FOR) ? '' : 'waiting: '}${lowerFirst(message)}`);
  }

  #say(news: string, tone?: Tone): void {
    const elapsed = formatDuration(Math.round((this.#clock.now() - this.#started) / SECOND) * SECOND);
    this.#terminal.say(`${elapsed.padStart(8)}  ${news}`, tone);
  }
}
