import type { Claim, PersistentVolume, StorageClass } from '../kube/objects.ts';
import { printable } from '../util/text.ts';
import { MODES, WHEN_IN_USE, type Expansion, type ModeException, type Plugin } from '../api/plugin.ts';
import { parseBytes } from '../util/quantity.ts';
import {
  BETA_CLASS_ANNOTATION,
  CROSSING_ANNOTATION,
  MODE_ANNOTATION,
  PREFIX,
  WHEN_IN_USE_ANNOTATION,
} from '../api/names.ts';
import { explain, type ClaimReason } from './reasons.ts';
import { sizeLimitsOf, type SizeLimits } from './size-limits.ts';

/** The settings for one claim: the plugin's, overridden by the StorageClass and then by the claim. */
export interface Policy extends SizeLimits {
  mode: (typeof MODES)[number];
  offlineWhenCrossing?: bigint;
  failedPrecondition?: Expansion['failedPrecondition'];
  whenInUse: (typeof WHEN_IN_USE)[number];
  /** The claim's own annotation has set `whenInUse`. */
  isClaimsOwn?: boolean;
  deferFor: string[];
  /** The class may have said that the volume must be free, and cannot be read. */
  unreadable?: ClaimReason;
  /** One for each annotation that makes no sense. */
  warnings: string[];
}

export interface ClassSettings extends Partial<Pick<Policy, 'mode' | 'offlineWhenCrossing' | 'whenInUse'>> {
  problems: string[];
  /** The first of them that leaves the mode in doubt. */
  modeProblem?: string;
}

interface Setting<T> {
  annotation: string;
  expected: string;
  parse: (text: string) => T | undefined;
}

const SMALLEST_THRESHOLD = 2n ** 20n;

const MODE = choice(MODE_ANNOTATION, MODES);
const WHEN = choice(WHEN_IN_USE_ANNOTATION, WHEN_IN_USE);
const CROSSING: Setting<bigint> = { annotation: CROSSING_ANNOTATION, expected: 'a size such as 4Ti', parse: readSize };

/** The one rule for a claim's class, which is the API server's: the beta annotation comes before the field. */
export function classNameOf({ metadata, spec }: Claim | PersistentVolume): string | undefined {
  return (metadata.annotations?.[BETA_CLASS_ANNOTATION] ?? spec?.storageClassName) || undefined;
}

/** `storageClass` is only a name if no such class exists, and undefined if none is named. */
export function policyOf(
  plugin: Plugin,
  storageClass: StorageClass | string | undefined,
  claim: Claim,
  volume?: PersistentVolume,
): Policy {
  const { expansion } = plugin.spec;
  const parameters = typeof storageClass === 'object' ? storageClass.parameters : undefined;
  const exception = expansion.exceptions?.find((each) =>
    matches(each, volume?.spec?.csi?.volumeAttributes, parameters),
  );
  const crossing = exception ? undefined : parseBytes(expansion.offlineWhenCrossing ?? '');
  const ofClass = typeof storageClass === 'object' ? readClassSettings(storageClass) : { problems: [] };
  const ofClaim = read(WHEN, claim, 'the claim');
  // Only an administrator may say whether a volume must be free.
  const misplaced = [MODE, CROSSING]
    .filter((setting) => valuesOf(setting, claim).length > 0)
    .map(({ annotation }) => `${annotation} on the claim is ignored; it belongs on the StorageClass`);
  return {
    ...sizeLimitsOf(plugin),
    mode: ofClass.mode ?? exception?.mode ?? expansion.mode,
    offlineWhenCrossing: ofClass.offlineWhenCrossing ?? crossing,
    // The annotation is how an administrator says that a refusal has another cause.
    failedPrecondition: ofClass.mode === 'Online' ? 'Transient' : expansion.failedPrecondition,
    whenInUse: whenInUseOf(ofClaim) ?? ofClass.whenInUse ?? expansion.whenInUse,
    ...(whenInUseOf(ofClaim) && { isClaimsOwn: true }),
    deferFor: expansion.deferFor ?? [],
    unreadable: whyUnreadable(storageClass, ofClass),
    warnings: [...misplaced, ...(ofClaim.problem ? [ofClaim.problem] : []), ...ofClass.problems],
  };
}

/** Whether FAILED_PRECONDITION for a volume in use means that it must be free. */
export function refusalMeansInUse({ mode, failedPrecondition }: Pick<Policy, 'mode' | 'failedPrecondition'>): boolean {
  return mode === 'Auto' ? failedPrecondition !== 'Transient' : mode === 'Online' && failedPrecondition === 'InUse';
}

/** The volume's attributes come first, since its class may have been made again with other parameters. */
function matches(
  { parameter, values, otherThan }: ModeException,
  attributes: Record<string, string> = {},
  parameters: Record<string, string> = {},
): boolean {
  const isSame = (a: string, b: string): boolean => a.trim().toLowerCase() === b.trim().toLowerCase();
  const [, value] =
    [...Object.entries(attributes), ...Object.entries(parameters)].find(([key]) => isSame(key, parameter)) ?? [];
  if (value === undefined) return false;
  return values ? values.some((each) => isSame(each, value)) : !otherThan?.some((each) => isSame(each, value));
}

export function readClassSettings(storageClass: StorageClass): ClassSettings {
  const where = `StorageClass ${storageClass.metadata.name}`;
  const [mode, crossing] = [read(MODE, storageClass, where), read(CROSSING, storageClass, where)];
  const when = read(WHEN, storageClass, where);
  const known = [MODE, CROSSING, WHEN].map(({ annotation }) => annotation);
  const unknown = Object.keys(storageClass.metadata.annotations ?? {})
    .filter((key) => key.toLowerCase().startsWith(PREFIX) && !known.map(folded).includes(folded(key)))
    .map((key) => `${printable(key, 80)} on ${where} is not a known setting; it must be one of ${known.join(', ')}`);
  const aboutMode = [mode.problem, crossing.problem, ...unknown].filter((problem) => problem !== undefined);
  return {
    mode: mode.value,
    offlineWhenCrossing: crossing.value,
    whenInUse: whenInUseOf(when),
    problems: [...aboutMode, ...(when.problem ? [when.problem] : [])],
    modeProblem: aboutMode[0],
  };
}

function whyUnreadable(
  storageClass: StorageClass | string | undefined,
  { modeProblem }: ClassSettings,
): ClaimReason | undefined {
  if (typeof storageClass === 'string') return explain('StorageClassMissing', { name: storageClass });
  if (!storageClass || !modeProblem) return undefined;
  return explain('InvalidStorageClass', { name: storageClass.metadata.name, problem: modeProblem });
}

/** An invalid value means Deny, because deferred growth cannot be cancelled. */
function whenInUseOf({ value, problem }: Reading<Policy['whenInUse']>): Policy['whenInUse'] | undefined {
  return problem ? 'Deny' : value;
}

interface Reading<T> {
  value?: T;
  problem?: string;
}

function read<T>(setting: Setting<T>, on: Claim | StorageClass, where: string): Reading<T> {
  const texts = valuesOf(setting, on);
  const [value, ...others] = new Set(texts.map((text) => setting.parse(text.trim())));
  if (texts.length === 0 || (value !== undefined && others.length === 0)) return { value };
  const quoted = texts.map((text) => printable(JSON.stringify(text), 40)).join(' and ');
  return { problem: `${setting.annotation}: ${quoted} on ${where} is ignored; it must be ${setting.expected}` };
}

function valuesOf({ annotation }: Setting<unknown>, { metadata }: Claim | StorageClass): string[] {
  return Object.entries(metadata.annotations ?? {}).flatMap(([key, value]) =>
    folded(key) === folded(annotation) ? value : [],
  );
}

function choice<T extends string>(annotation: string, values: readonly T[]): Setting<T> {
  return {
    annotation,
    expected: `one of ${values.join(', ')}`,
    parse: (text) => values.find((value) => folded(value) === folded(text)),
  };
}

/** Spellings that differ only in case or in what stands between the words have one meaning. */
function folded(text: string): string {
  return text.toLowerCase().replace(/[-_ ]/g, '');
}

/** "4TiB" and "4 ti" are 4Ti. "4" and "4m" are bytes or less to Kubernetes, which nobody means. */
function readSize(text: string): bigint | undefined {
  if (text.length > 32) return undefined;
  const [, number, letter = '', binary] = /^([\d.]+) ?([gtpe]|[km](?=i))(i?)b?$/i.exec(text) ?? [];
  const bytes = parseBytes(number ? `${number}${letter.toUpperCase()}${binary ? 'i' : ''}` : text);
  return bytes !== undefined && bytes >= SMALLEST_THRESHOLD ? bytes : undefined;
}
