import type { Claim, StorageClass } from '../kube/objects.ts';
import { printable } from '../output/text.ts';
import { MODES, WHEN_IN_USE, type Plugin } from '../plugin/plugin.ts';
import { parseBytes } from '../units/quantity.ts';
import { CROSSING_ANNOTATION, MODE_ANNOTATION, WHEN_IN_USE_ANNOTATION } from './names.ts';

/** The settings for one claim: the plugin's, overridden by the StorageClass and then by the claim. */
export interface Policy {
  mode: (typeof MODES)[number];
  offlineWhenCrossing?: bigint;
  whenInUse: (typeof WHEN_IN_USE)[number];
  deferFor: string[];
  /** One for each annotation that was passed over. */
  warnings: string[];
}

interface Setting<T> {
  annotation: string;
  expected: string;
  parse: (text: string) => T | undefined;
}

function choice<T extends string>(annotation: string, values: readonly T[]): Setting<T> {
  return {
    annotation,
    expected: `one of ${values.join(', ')}`,
    parse: (text) => values.find((value) => value === text),
  };
}

const MODE = choice(MODE_ANNOTATION, MODES);
const WHEN = choice(WHEN_IN_USE_ANNOTATION, WHEN_IN_USE);
const CROSSING: Setting<bigint> = {
  annotation: CROSSING_ANNOTATION,
  expected: 'a size such as 4Ti',
  parse: (text) => (text.length <= 32 && parseBytes(text)) || undefined,
};

export function policyOf(
  { spec: { expansion } }: Plugin,
  storageClass: StorageClass | undefined,
  claim: Claim,
): Policy {
  const warnings: string[] = [];

  function read<T>({ annotation, expected, parse }: Setting<T>, on: Claim | StorageClass | undefined): T | undefined {
    const text = on?.metadata.annotations?.[annotation];
    if (text === undefined) return undefined;
    const value = parse(text);
    const where = on === claim ? 'the claim' : `StorageClass ${on?.metadata.name}`;
    if (value === undefined)
      warnings.push(
        `${annotation}: ${printable(JSON.stringify(text), 40)} on ${where} is ignored; it must be ${expected}`,
      );
    return value;
  }

  for (const { annotation } of [MODE, CROSSING]) {
    // Whether a volume must be free is not a tenant's to say.
    if (claim.metadata.annotations?.[annotation] !== undefined)
      warnings.push(`${annotation} on the claim is ignored; it belongs on the StorageClass`);
  }
  const [onClaim, onClass] = [read(WHEN, claim), read(WHEN, storageClass)];
  return {
    mode: read(MODE, storageClass) ?? expansion.mode,
    offlineWhenCrossing: read(CROSSING, storageClass) ?? parseBytes(expansion.offlineWhenCrossing ?? ''),
    whenInUse: onClaim ?? onClass ?? expansion.whenInUse,
    deferFor: expansion.deferFor ?? [],
    warnings,
  };
}
