import { readFileSync } from 'node:fs';
import test from 'ava';
import { GENERATED_FILE, generateTypes } from '../../../scripts/crd-types.ts';

test('the types are those of the CRDs', async (t) => {
  t.is(readFileSync(GENERATED_FILE, 'utf8'), await generateTypes(), 'Run "npm run generate".');
});
