import { readFileSync } from 'node:fs';
import test from 'ava';
import { REASONS } from '../../../lib/volume/reasons.ts';
import { ROLLOUT_REASONS } from '../../../lib/api/rollout-reasons.ts';

test('docs/why-is-it-waiting.md has a cause and a fix for exactly the reasons that the code has', (t) => {
  const page = readFileSync(new URL('../../../docs/why-is-it-waiting.md', import.meta.url), 'utf8');
  const documented = Array.from(page.matchAll(/^\| `(\w+)` +\| \S.+\| \S.+\|$/gm), ([, reason]) => reason);
  t.deepEqual(documented, [...Object.keys(REASONS), ...Object.keys(ROLLOUT_REASONS)]);
});
