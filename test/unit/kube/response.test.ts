import { Readable } from 'node:stream';
import test from 'ava';
import fc from 'fast-check';
import { isOutage } from '../../../lib/kube/errors.ts';
import { jsonLines } from '../../../lib/kube/response.ts';
import { SETTINGS } from '../../support/properties.ts';

const read = (chunks: Iterable<Buffer>) => Readable.from(jsonLines(Readable.from(chunks))).toArray();

test('lines are read alike wherever the chunks end, even inside a character', async (t) => {
  const objects = fc.array(fc.string({ unit: 'grapheme' }).map((text) => ({ text })));
  const property = fc.asyncProperty(objects, fc.integer({ min: 1, max: 40 }), async (sent, size) => {
    const bytes = Buffer.from(sent.map((object) => `${JSON.stringify(object)}\n`).join(''));
    const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, index) =>
      bytes.subarray(index * size, (index + 1) * size),
    );
    t.deepEqual(await read(chunks), sent);
  });
  await fc.assert(property, SETTINGS);
});

test('a broken line is an outage, and is not quoted', async (t) => {
  for (const text of ['{"a":1}\n{"token":"hunter2', '{"token":"hunter2\n', '<html>hunter2\n']) {
    const error = await t.throwsAsync(read([Buffer.from(text)]));
    t.true(isOutage(error));
    t.notRegex(error.message, /hunter2/);
  }
});
