import { SYSTEM_CLOCK, type Clock } from '../util/clock.ts';
import { SECOND } from '../util/duration.ts';

/** A local clock that is this close is left alone. */
const TOLERANCE = 2 * SECOND;
/** A `Date` header has whole seconds, rounded down. */
const RESOLUTION = SECOND;

/** The API server's time, which all instances share whatever their own clocks say. */
export class ServerClock implements Clock {
  /** Called when the local clock is found to be wrong, and when it is right again. */
  onSkew?: (skew: number) => void;
  readonly #local: Clock;
  #skew = 0;

  constructor(local: Clock = SYSTEM_CLOCK) {
    this.#local = local;
  }

  /** How many milliseconds the local clock is ahead. It is 0 while the two agree, and before the first answer. */
  get skew(): number {
    return this.#skew;
  }

  now(): number {
    return this.#local.now() - this.#skew;
  }

  sleep(milliseconds: number, signal?: AbortSignal): Promise<void> {
    return this.#local.sleep(milliseconds, signal);
  }

  /** Learns from the `Date` header of an answer that has just come, `roundTrip` milliseconds after its request left. */
  observe(date: string | undefined, roundTrip: number): void {
    const stamped = Date.parse(date ?? '');
    if (Number.isNaN(stamped)) return;
    // The header was written at some time in the round trip. So a slow answer, or a stall of ours, only widens these
    // bounds, and the skew moves no further than they force it to.
    const most = this.#local.now() - stamped;
    const least = most - Math.ceil(roundTrip) - RESOLUTION;
    const skew = Math.min(Math.max(this.#skew, least), most);

    const wasSkewed = this.#skew !== 0;
    // Half the tolerance on the way back, so that a clock near the limit does not flap.
    const isSkewed = Math.abs(skew) > (wasSkewed ? TOLERANCE / 2 : TOLERANCE);
    this.#skew = isSkewed ? skew : 0;
    if (isSkewed !== wasSkewed) this.onSkew?.(this.#skew);
  }
}
