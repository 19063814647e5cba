import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import test from 'ava';
import fc from 'fast-check';
import { printable, shellWord } from '../../../lib/util/text.ts';
import { ANY_TEXT, holds, madeOf, SETTINGS } from '../../support/properties.ts';

test('printable text is one whole, short line that steers no terminal', (t) => {
  holds(t, fc.tuple(ANY_TEXT, fc.integer({ min: 4, max: 12 })), ([text, limit]) => {
    const line = printable(text, limit);
    assert.ok(line.length <= limit);
    assert.equal(Buffer.from(line).toString(), line);
    for (const character of '\n\r\0\x1b\x9b\u202e\u2028') assert.ok(!line.includes(character));
  });
  t.is(printable('größer als 4Ti: 容量'), 'größer als 4Ti: 容量');
});

test('a real shell reads each suggested word as one word, and expands nothing in it', (t) => {
  const words = fc.sample(madeOf(...'a \'"\\*?~#!=-\n'.split(''), '$HOME', '$(echo x)', '`echo x`', '{a,b}'), SETTINGS);
  const script = words.map((word) => `printf '<%s>\\n' ${shellWord(word)}`).join('\n');
  const read = execFileSync('/bin/sh', { input: script, encoding: 'utf8' });
  t.is(read, words.map((word) => `<${printable(word)}>\n`).join(''));
});
