// Generators of what a tenant or a node can send. The VolumeSizes are those that manifests/rollout/crd.yaml admits.
import assert from 'node:assert/strict';
import type { ExecutionContext } from 'ava';
import fc from 'fast-check';
import { parseDuration } from '../../lib/util/duration.ts';
import { parseBytes } from '../../lib/util/quantity.ts';
import { ANY_TEXT, madeOf, SETTINGS } from './properties.ts';

/** `holds` for a property that is costly to check: it gets one run in `share`. */
export function holdsForSome<T>(
  t: ExecutionContext,
  share: number,
  inputs: fc.Arbitrary<T>,
  check: (input: T) => void,
) {
  const numRuns = Math.ceil(SETTINGS.numRuns / share);
  t.notThrows(() => fc.assert(fc.property(inputs, check), { ...SETTINGS, numRuns }));
}

export function assertPrintable(text: string) {
  assert.doesNotMatch(text, /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/u);
  assert.ok(text.length <= 4000, 'the text is too long');
}

export const int = (min: number, max: number) => fc.integer({ min, max });
export const optional = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined, freq: 3 });

const decimal = fc.oneof(int(0, 40).map(String), fc.stringMatching(/^\d{1,12}(\.\d{1,9})?$/));

/** From `least` up to 4Ei. */
const sizeFrom = (least: bigint) =>
  fc
    .tuple(decimal, fc.constantFrom('Gi', 'Gi', 'Gi', '', 'k', 'Mi', 'M', 'G', 'Ti', 'P', 'Ei'))
    .map((parts) => parts.join(''))
    .filter((size) => parseBytes(size)! >= least && parseBytes(size)! < 2n ** 62n);
export const SIZE = sizeFrom(2n ** 20n);
export const SIZE_OR_NOT = fc.oneof(
  SIZE,
  madeOf('0', '1', '9', '999999999', '.', '-', '+', 'e', 'E', 'Gi', 'Ei', 'm', ' '),
  ANY_TEXT,
);

const DURATION = fc
  .array(fc.tuple(decimal, fc.constantFrom('ms', 's', 'm', 'h')), { minLength: 1, maxLength: 2 })
  .map((terms) => terms.flat().join(''))
  .filter((text) => text.length <= 32 && parseDuration(text)! > 0);

/** These change their clocks at midnight, by half an hour or by two hours, or are far from a whole hour. */
const ODD_ZONES = [
  'Europe/Berlin',
  'America/New_York',
  'America/Santiago',
  'America/Havana',
  'Australia/Lord_Howe',
  'Antarctica/Troll',
  'Pacific/Chatham',
  'Asia/Kathmandu',
];

const field = (min: number, max: number, ...words: string[]) => {
  const number = int(min, max);
  return fc.oneof(
    { weight: 4, arbitrary: fc.constant('*') },
    number.map(String),
    fc.tuple(number, number).map(([a, b]) => `${Math.min(a, b)}-${Math.max(a, b)}`),
    int(1, max).map((step) => `*/${step}`),
    fc.constantFrom(`${min},${max}`, ...words),
  );
};
const FIELDS = [
  field(0, 59),
  field(0, 23),
  field(1, 31, 'L', '15W', 'LW', '?'),
  field(1, 12, 'FEB'),
  field(0, 7, '5#5', '6L', '+MON'),
];
const NO_FIELD = madeOf(...'*/,-#?+:0139LW@'.split(''), 'SUN', '99999999999');
const SCHEDULE = fc.oneof(
  { weight: 4, arbitrary: fc.tuple(...FIELDS).map((fields) => fields.join(' ')) },
  fc
    .tuple(fc.tuple(...FIELDS), int(0, 5), NO_FIELD)
    .map(([fields, at, other]) => fields.toSpliced(at, 1, other).join(' ')),
  fc.oneof(fc.constantFrom('@daily', '@yearly', '@reboot', '0 0 29 2 *', '0 0 31 4 *', '0 0 29 2 +MON'), ANY_TEXT),
);

export const WINDOW = fc.record({
  schedule: SCHEDULE.filter(Boolean),
  duration: DURATION,
  timeZone: fc.oneof(
    { weight: 6, arbitrary: fc.constantFrom(undefined, ...ODD_ZONES) },
    fc.constantFrom('utc', 'EST', '+05:30', 'Etc/GMT-14', 'Berlin'),
    ANY_TEXT.filter(Boolean),
  ),
});

const WORD = fc.oneof(fc.constantFrom('data', 'app', 'constructor', '__proto__'), ANY_TEXT.filter(Boolean));
const SELECTOR = fc.record({
  matchLabels: fc.dictionary(WORD, WORD, { minKeys: 1, maxKeys: 2 }),
  matchExpressions: fc.array(
    fc.oneof(
      fc.record({ key: WORD, operator: fc.constantFrom('Exists', 'DoesNotExist') }),
      fc.record({ key: WORD, operator: fc.constantFrom('In', 'NotIn'), values: fc.tuple(WORD) }),
    ),
    { maxLength: 2 },
  ),
});

export const AUTO = fc.record({
  limit: sizeFrom(2n ** 30n),
  threshold: int(1, 99).map((count) => `${count}%`),
  step: fc.oneof(
    int(1, 999).map((count) => `${count}%`),
    SIZE,
    fc.constant('99999999Ei'),
  ),
  recommendOnly: fc.constantFrom(undefined, false, true),
});

export const SPEC = fc.record({
  target: fc.oneof(
    fc.record({ kind: fc.constant('StatefulSet'), name: fc.constant('db'), template: optional(WORD) }),
    fc.record({ kind: fc.constant('PersistentVolumeClaim'), selector: SELECTOR }),
  ),
  size: optional(SIZE),
  auto: optional(AUTO),
  restarts: optional(
    fc.record({
      window: fc.oneof(fc.constant(undefined), WINDOW),
      last: optional(SELECTOR),
      settle: optional(DURATION),
    }),
  ),
  suspend: fc.constantFrom(undefined, undefined, false, true),
});

/** Mostly within two days of `now`, and otherwise in any year that RFC 3339 has. */
export const timeNear = (now: number) =>
  fc
    .oneof(
      { weight: 3, arbitrary: int(-172_800, 600).map((seconds) => now + seconds * 1000) },
      int(Date.parse('0000-01-01T00:00:00Z'), Date.parse('9999-12-31T23:59:59Z')),
    )
    .map((time) => new Date(time).toISOString());

const INT64 = fc.oneof(int(0, 2 ** 34), fc.constantFrom(0, 1, -1, 10 * 2 ** 30, 2 ** 53, 2 ** 63 - 1024, -(2 ** 63)));

/** For claims data-db-0 and data-db-1, which have 10Gi. The schema limits no text and no number here. */
export function autoStatusNear(now: number) {
  const capacity = fc.oneof({ weight: 3, arbitrary: fc.constant('10Gi') }, SIZE_OR_NOT);
  const fileSystemBytes = fc.oneof({ weight: 3, arbitrary: fc.constant(10 * 2 ** 30) }, INT64);
  const volume = { capacity, fileSystemBytes, inodes: optional(INT64) };
  const time = timeNear(now);
  const samples = fc.array(fc.record({ time, usedBytes: INT64, usedInodes: optional(INT64) }), { maxLength: 6 });
  return fc.record({
    size: fc.oneof(fc.constant(undefined), SIZE_OR_NOT),
    used: optional(fc.oneof(fc.constant('50%'), ANY_TEXT)),
    fullAt: optional(time),
    cause: optional(
      fc.record({
        time,
        message: fc.constant('Why.'),
        streak: fc.oneof(int(0, 9), INT64),
        unmeasured: optional(fc.boolean()),
        recent: optional(fc.array(time, { maxLength: 4 })),
        ...volume,
      }),
    ),
    claims: fc.array(fc.record({ name: fc.constantFrom('data-db-0', 'data-db-1', 'gone'), samples, ...volume }), {
      maxLength: 2,
    }),
  });
}

/** The JSON of `usual` with some fields replaced by anything, or text that is nothing like it. */
export function damaged(usual: Record<string, fc.Arbitrary<unknown>>) {
  const changes = fc.dictionary(
    fc.constantFrom(...Object.keys(usual), '__proto__'),
    fc.oneof(fc.jsonValue({ maxDepth: 1 }), ANY_TEXT, fc.constantFrom({ toString: 1 }, '+275760-09-13T00:00:00Z')),
    { maxKeys: 2 },
  );
  return fc.oneof(
    {
      weight: 8,
      arbitrary: fc
        .tuple(fc.record(usual), changes)
        .map(([fields, changed]) => JSON.stringify({ ...fields, ...changed })),
    },
    fc.json({ maxDepth: 1 }),
    ANY_TEXT,
  );
}
