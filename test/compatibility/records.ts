// What record.ts has written down of each release, and how that is compared with the present.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { packageFile } from '../../lib/util/package.ts';

export const RECORDS = packageFile('test/compatibility');

/** Those whose record has this part. A release has none for what it could not do yet. */
export const releases = (part = 'commands') =>
  readdirSync(RECORDS).filter((name) => /^v\d/.test(name) && existsSync(join(RECORDS, name, `${part}.yaml`)));

export const readRecord = (release: string, part: string) =>
  load(readFileSync(join(RECORDS, release, `${part}.yaml`), 'utf8'));

const isObject = (value: unknown) => typeof value === 'object' && value !== null;

/** One line for each thing in `recorded` that `today` lacks or has changed. New keys and new items are no difference. */
export function differences(recorded, today, path = ''): string[] {
  if (Array.isArray(recorded) && Array.isArray(today)) {
    let next = 0;
    return recorded.flatMap((item) => {
      const found = today.findIndex((each, at) => at >= next && differences(item, each).length === 0);
      if (found < 0) return `${path} has lost ${JSON.stringify(item)}, and is ${JSON.stringify(today)}`;
      next = found + 1;
      return [];
    });
  }
  if (isObject(recorded) && isObject(today) && Array.isArray(recorded) === Array.isArray(today))
    return Object.keys(recorded).flatMap((key) => differences(recorded[key], today[key], `${path} ${key}`.trim()));
  return recorded === today ? [] : [`${path} was ${JSON.stringify(recorded)}, and is ${JSON.stringify(today)}`];
}

/** An object with one entry for each key, whose values are worked out at the same time. */
export async function byKey<T>(keys: string[], valueOf: (key: string) => Promise<T>) {
  return Object.fromEntries(await Promise.all(keys.map(async (key) => [key, await valueOf(key)] as const)));
}
