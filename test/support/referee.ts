import { sleep } from '../../lib/util/sleep.ts';
import type { Call, LabDriver, Step } from '../../lab/driver.ts';
import type { Dice, Tally } from './dice.ts';

type Answer = Step<'ControllerExpandVolume'>;

/** `Refusing` is advertised as online, and answers FAILED_PRECONDITION while it is in use. */
export type VolumeKind = 'Offline' | 'Online' | 'Refusing';

interface Seen {
  call: Call;
  endpoint: LabDriver;
  size: bigint;
  /** The driver has finished with it. */
  done?: boolean;
  /** Its endpoint was killed, perhaps with the answer still unsent. */
  cut?: boolean;
  /** A function was killed while it was under way. */
  maybeOrphan?: boolean;
  /** Its answer said that the driver is finished with this size. */
  certain?: boolean;
}

interface Use {
  /** Until then, one call may come from a lock that was taken before this use began. */
  excusedUntil: number;
  refused?: Seen;
}

interface Book {
  kind: VolumeKind;
  needsNode: boolean;
  use?: Use;
  last?: Seen;
  onCall?: () => void;
  /** The largest size that was answered with OK. */
  confirmed: bigint;
  /** How often it was answered with RESOURCE_EXHAUSTED, which is final once it is steady. */
  exhausted: number;
}

/** Our copy of a deadline is late by the time that the call took to arrive. */
const TRANSIT = 1500;
const UNCERTAIN = ['ABORTED', 'UNAVAILABLE', 'RESOURCE_EXHAUSTED'] as const;
const FINAL = ['INTERNAL', 'UNKNOWN', 'OUT_OF_RANGE'] as const;

/** The driver's side of a fault test: it misbehaves, and writes down every call that should never have come. */
export class Referee {
  readonly violations: string[] = [];
  faulty = true;
  /** Told at the worst moments to lose a function: in a call, and between the writes that follow it. */
  onDelicateMoment = () => {};
  readonly #books = new Map<string, Book>();
  readonly #dice: Dice;
  readonly #tally: Tally;

  constructor(endpoints: LabDriver[], dice: Dice, tally: Tally) {
    this.#dice = dice;
    this.#tally = tally;
    for (const { settings } of endpoints) settings.advertises = ['ONLINE'];
    for (const endpoint of endpoints)
      endpoint.always('ControllerExpandVolume', ({ volumeId, capacityRange }) =>
        this.#take(volumeId, { endpoint, call: endpoint.calls.at(-1)!, size: BigInt(capacityRange.requiredBytes) }),
      );
  }

  admit(volume: string, kind: VolumeKind, needsNode: boolean) {
    this.#books.set(volume, { kind, needsNode, confirmed: 0n, exhausted: 0 });
  }

  /**
   * Call it once the API server shows the use, with the expiry of any lock that the claim had after that. Kubernetes
   * may attach a volume between the holder's last look and its call, and only the driver can refuse that.
   */
  useBegan(volume: string, lockedUntil = 0) {
    this.#books.get(volume)!.use = { excusedUntil: lockedUntil };
  }

  /** Call it before the API server shows the volume free. */
  useEnds(volume: string) {
    this.#books.get(volume)!.use = undefined;
  }

  nextCall(volume: string) {
    return new Promise<void>((resolve) => (this.#books.get(volume)!.onCall = resolve));
  }

  functionKilled() {
    for (const { last } of this.#books.values()) if (last && !last.done) last.maybeOrphan = true;
  }

  cut(endpoint: LabDriver) {
    for (const { last } of this.#books.values()) if (last?.endpoint === endpoint) last.cut = true;
    endpoint.kill();
  }

  async #take(volume: string, seen: Seen): Promise<Answer> {
    const book = this.#books.get(volume)!;
    this.#tally.add('calls');
    for (const fault of this.#judge(book, seen)) this.violations.push(`${volume}, ${seen.size} bytes: ${fault}`);
    book.last = seen;
    book.onCall?.();

    const answer = await this.#answer(volume, book, seen);
    seen.done = true;
    const isSteady = answer.code === 'RESOURCE_EXHAUSTED' && ++book.exhausted >= 3;
    seen.certain = seen.call.code === undefined && (isSteady || !UNCERTAIN.some((code) => code === answer.code));
    if (this.faulty) setTimeout(this.onDelicateMoment, this.#dice.below(20));
    return answer;
  }

  *#judge({ kind, use, last, confirmed }: Book, { size }: Seen) {
    const now = Date.now();
    if (use && now < use.excusedUntil) {
      use.excusedUntil = 0;
      if (kind === 'Offline') this.#tally.add('calls that raced a new pod');
    } else if (use && kind === 'Offline') yield 'an offline volume was in use since before the lock';

    // A function that died before it stored the refusal leaves a lock, which outlasts the call's deadline.
    if (use?.refused && use.refused === last && !last.cut && now < last.call.deadline - TRANSIT)
      yield 'called again in the same use after FAILED_PRECONDITION';

    if (last && !last.done && !last.cut) {
      if (last.call.code === undefined) yield 'another call is still being waited for';
      else if (last.maybeOrphan && now < last.call.deadline - TRANSIT) yield "a killed caller's lock was not honoured";
      else this.#tally.add('repeats of an abandoned call');
    }
    if (last && !last.certain && last.size > confirmed && size !== last.size)
      yield `the outcome for ${last.size} bytes is uncertain, and the size has changed`;
  }

  async #answer(volume: string, book: Book, seen: Seen): Promise<Answer> {
    const dice = this.#dice;
    const fault = (name: string, chance: number) => {
      const strikes = this.faulty && dice.percent(chance);
      if (strikes) this.#tally.add(name);
      return strikes;
    };
    if (book.use && book.kind !== 'Online') {
      this.#tally.add('refusals');
      book.use.refused = seen;
      return { code: 'FAILED_PRECONDITION' };
    }
    if (this.faulty) this.onDelicateMoment();
    await sleep(
      fault('answers after the deadline', 4)
        ? seen.call.deadline - Date.now() + 2000
        : dice.below(dice.pick([100, 2000])),
    );
    if (seen.cut) return { hang: true };
    if (fault('final errors', 8)) return { code: dice.pick(FINAL) };
    if (fault('answers with too few bytes', 2)) return { reply: { capacityBytes: '1' } };
    if (fault('uncertain errors with no work done', 12)) return { code: dice.pick(UNCERTAIN) };

    const capacity = seen.endpoint.volumes.grow(volume, seen.size);
    if (fault('uncertain errors with the work done', 6)) return { code: dice.pick(UNCERTAIN) };
    if (seen.call.code === undefined) book.confirmed = capacity;
    return { reply: { capacityBytes: `${capacity}`, nodeExpansionRequired: book.needsNode } };
  }
}
