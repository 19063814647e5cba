import test from 'ava';
import { storedJson } from '../../../lib/api/stored.ts';
import { object, required, STRING } from '../../../lib/http/schema.ts';

const read = storedJson(object({ name: required(STRING), note: STRING }));

test('a record is read, with the fields that a later release has added', (t) => {
  t.deepEqual(read('{"name":"a","later":1}'), { name: 'a', later: 1 });
});

test('what is missing, cannot be parsed or does not fit is undefined', (t) => {
  for (const text of [undefined, '', '{', 'null', '[]', '"a"', '{}', '{"name":1}', '{"name":"a","note":1}'])
    t.is(read(text), undefined, text);
});
