import { sleep } from '../../async/sleep.ts';
import { ApiError } from '../../kube/errors.ts';
import { messageOf } from '../../output/text.ts';
import { formatDuration, SECOND } from '../../units/duration.ts';
import type { Terminal, Tone } from '../terminal.ts';

/** Ends the run. Unlike a fault on the way to the API server, it is never tried again. */
export class Stop extends Error {}
export class TimedOut extends Stop {}

const POLL_INTERVAL = SECOND;
const REMINDER_INTERVAL = 30 * SECOND;

/** Waits for the cluster, and keeps the user told. */
export class Waiter {
  readonly #terminal: Terminal;
  readonly #signal: AbortSignal;
  readonly #started = Date.now();

  constructor(terminal: Terminal, signal: AbortSignal) {
    this.#terminal = terminal;
    this.#signal = signal;
  }

  tell(news: string, tone?: Tone): void {
    const elapsed = formatDuration(Math.round((Date.now() - this.#started) / SECOND) * SECOND);
    this.#terminal.say(`${elapsed.padStart(8)}  ${news}`, tone);
  }

  stopIfInterrupted(): void {
    if (this.#signal.aborted) throw new Stop('interrupted');
  }

  /** Asks `awaited` until it names nothing more to wait for. It outlasts an API server that is away for a while. */
  async until(timeout: number, awaited: () => Promise<string | undefined>): Promise<void> {
    const deadline = Date.now() + timeout;
    let told = { what: '', at: 0 };
    for (;;) {
      this.stopIfInterrupted();
      const what = await awaited().catch((error: unknown) => {
        if (error instanceof Stop || (error instanceof ApiError && error.code < 500)) throw error;
        return `the API server (${messageOf(error)})`;
      });
      if (what === undefined) return;
      if (Date.now() > deadline) throw new TimedOut(`waited ${formatDuration(timeout)} in vain for ${what}`);
      if (what !== told.what || Date.now() - told.at > REMINDER_INTERVAL) {
        this.tell(`${what === told.what ? 'still waiting' : 'waiting'} for ${what}`);
        told = { what, at: Date.now() };
      }
      await sleep(POLL_INTERVAL, this.#signal);
    }
  }
}
