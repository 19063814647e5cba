// What each claim's sample says, beside the samples that came before it.
import { autoStatusOf } from '../../volume/auto.ts';
import type { ClaimHistory } from '../../api/volume-size.ts';
import { DAY, MINUTE, roughDuration } from '../../util/duration.ts';
import { parseBytes } from '../../util/quantity.ts';
import { explainCrash, mayBeFull, sampleInCrash } from '../crash.ts';
import { percentOf, shareOf, type Sample } from '../summary.ts';
import type { ClaimUsage, UsageFacts } from './facts.ts';
import { remember, RESOURCES, timeToGain, trendsOf, type Consumable, type Trend } from './history.ts';
import { explainUsage, type UsageReason } from './reasons.ts';

/** The bytes or the inodes of one claim. */
export interface Measurement {
  claim: ClaimUsage;
  sample: Sample;
  resource: Consumable;
  share: number;
  trends: Trend[];
  /** From now. It is Infinity if usage does not rise. */
  fullIn: number;
}

export interface Measurements {
  /** Fullest first. */
  measured: Measurement[];
  /** Why the other claims have none. */
  unmeasured: UsageReason[];
  /** The claims whose pods may be crashing for want of space. */
  suspects: ClaimUsage[];
  histories: Map<string, ClaimHistory>;
  /** When a claim of the target last grew. */
  grownAt: number;
}

/** A kubelet whose driver hangs goes on serving its last sample. */
const STALE = 30 * MINUTE;
export const LONGEST_FORECAST = 365 * DAY;

export function measure({ volumeSize, claims, now }: UsageFacts): Measurements {
  const stored = autoStatusOf(volumeSize);
  const result: Measurements = { measured: [], unmeasured: [], suspects: [], histories: new Map(), grownAt: -Infinity };
  for (const claim of claims) {
    const { name, capacity, crash } = claim;
    const known = stored?.claims?.find((each) => each.name === name);
    const hasGrown = claim.wasResized || stored?.cause || (known && parseBytes(known.capacity) !== capacity);
    const grownAt = hasGrown ? claim.recordedAt : -Infinity;
    result.grownAt = Math.max(result.grownAt, grownAt);
    if (known) result.histories.set(name, known);

    const found = crash && sampleInCrash(crash, claim.sample, known, now);
    const inCrash = found && found.time > grownAt ? found : undefined;
    if (crash && mayBeFull(inCrash)) result.suspects.push(claim);
    const sample = crash ? (inCrash ?? explainCrash(crash, claim)) : claim.sample;

    if ('reason' in sample) result.unmeasured.push(sample);
    else if (now - sample.time > STALE) result.unmeasured.push(explainUsage('NoFigures', { claim: name }));
    else if (sample.time <= grownAt) result.unmeasured.push(explainUsage('AwaitingSample', { claim: name }));
    else {
      const history = remember(known, claim, sample, crash?.podUid);
      result.histories.set(name, history);
      for (const resource of RESOURCES.filter((each) => sample[each])) {
        const [share, trends] = [shareOf(sample[resource]), trendsOf(history, sample, resource)];
        const fullIn = Math.max(0, timeToGain(trends, 1 - share) - Math.max(0, now - sample.time));
        result.measured.push({ claim, sample, resource, share, trends, fullIn: share < 1 ? fullIn : 0 });
      }
    }
  }
  result.measured.sort((a, b) => b.share - a.share);
  return result;
}

/** The one that will be full first; where none is rising, the fullest. */
export function mostPressing(measured: Measurement[]): Measurement | undefined {
  return measured.find(({ fullIn }) => fullIn < LONGEST_FORECAST)
    ? measured.reduce((a, b) => (b.fullIn < a.fullIn ? b : a))
    : measured[0];
}

/** A whole sentence. */
export function describe({ claim, resource, share, fullIn }: Measurement): string {
  const forecast = `, and at its recent rate will be full in about ${roughDuration(fullIn)}`;
  return `Claim ${claim.name} has used ${percentOf(share)}% of its ${resource}${share < 1 && fullIn < LONGEST_FORECAST ? forecast : ''}.`;
}
