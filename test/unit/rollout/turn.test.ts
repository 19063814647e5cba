import test from 'ava';
import fc from 'fast-check';
import { formatTurn, turnOf } from '../../../lib/operation/turns.ts';
import { SETTINGS } from '../../support/properties.ts';

const read = (text) => turnOf({ metadata: { annotations: { 'csi-expander.dev/turn': text } } });
const STORED =
  '{"owner":"volumesize/db","phase":"Failed","podUID":"u","wasUp":true,"marks":true,"failures":1,"size":"2Gi","since":"2030-01-01T00:00:00.000Z","reason":"ExpanderSilent","message":"No answer.","until":"2030-01-01T00:02:00.000Z"}';

test('the stored format is read, and written the same', (t) => {
  t.like(read(STORED), { size: 2n ** 31n, phase: 'Failed', why: { reason: 'ExpanderSilent' } });
  t.deepEqual(JSON.parse(formatTurn(read(STORED))), JSON.parse(STORED));
});

test('whatever a tenant writes there is no turn, or one that can be written again', (t) => {
  const fields = JSON.parse(STORED);
  const changed = fc.tuple(fc.constantFrom(...Object.keys(fields)), fc.jsonValue());
  const text = fc.oneof(
    fc.string(),
    fc.json(),
    changed.map(([key, value]) => JSON.stringify({ ...fields, [key]: value })),
  );
  const property = fc.property(text, (each) => !read(each) || read(formatTurn(read(each))) !== undefined);
  t.notThrows(() => fc.assert(property, SETTINGS));
});
