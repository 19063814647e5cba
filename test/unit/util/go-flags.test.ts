import test from 'ava';
import { Command } from 'commander';
import fc from 'fast-check';
import {
  DECIMAL,
  INTEGER,
  LISTEN_ADDRESS,
  POSITIVE_DURATION,
  SWITCH,
  TEXT,
  flag,
  ignoredFlag,
  ignoredFlagNotices,
  parseGoFlags,
  useGoFlags,
} from '../../../lib/util/go-flags.ts';
import { SETTINGS } from '../../support/properties.ts';

const FLAGS = {
  v: flag(INTEGER, '0', 'verbosity'),
  socket: flag(TEXT, '/run/socket', 'where to connect'),
  elect: flag(SWITCH, 'false', 'elect a leader'),
  patience: flag(POSITIVE_DURATION, '10s', 'how long to wait'),
  listen: flag(LISTEN_ADDRESS, '', 'where to listen'),
  tag: flag({ ...TEXT, merge: (earlier, later) => `${earlier}+${later}` }, 'none', 'tags'),
  rate: ignoredFlag(DECIMAL, '5', 'nothing is throttled'),
};
const DEFAULTS = { v: 0, socket: '/run/socket', elect: false, patience: 10_000, listen: null, tag: 'none', rate: 5 };

for (const [line, expected] of [
  ['--', {}],
  ['-v=5', { v: 5 }],
  ['--v 5', { v: 5 }],
  ['-v -3', { v: -3 }],
  ['-v=1 -v=2', { v: 2 }],
  ['-v=0x1F', { v: 31 }],
  ['-v=010', { v: 8 }],
  ['-v=1_000', { v: 1000 }],
  ['-elect', { elect: true }],
  ['--elect=T -v 1', { elect: true, v: 1 }],
  ['--elect --elect=0', {}],
  ['--socket=', { socket: '' }],
  ['--socket=a=b', { socket: 'a=b' }],
  ['--socket --elect', { socket: '--elect' }],
  ['--patience 1m30.5s', { patience: 90_500 }],
  ['--rate=1e2', { rate: 100 }],
  ['--tag=a --tag b', { tag: 'a+b' }],
  ['--listen=:80', { listen: { host: undefined, port: 80 } }],
  ['--listen=localhost:0', { listen: { host: 'localhost', port: 0 } }],
  ['--listen=[::1]:80', { listen: { host: '::1', port: 80 } }],
] as const) {
  test(`reads ${line}`, (t) => {
    t.deepEqual(parseGoFlags(FLAGS, line.split(' ')).values, { ...DEFAULTS, ...expected });
  });
}

for (const [line, message] of [
  ['--colour', /no flag "--colour": --help/],
  ['--constructor', /no flag/],
  ['-v5', /no flag "--v5"/],
  ['---v=5', /not a flag/],
  ['-=5', /not a flag/],
  ['--elect true -v=5', /"true" is not a flag: .* --name=false/],
  ['-- -v=5', /not a flag/],
  ['--elect=yes', /--elect cannot be "yes": give true or false/],
  ['--elect=', /true or false/],
  ['-v', /--v needs a value/],
  ['-v=1.5', /whole number/],
  ['-v=08', /whole number/],
  ['-v=99999999999999999999', /whole number/],
  ['--rate=fast', /a number/],
  ['--patience=10', /with a unit/],
  ['--patience=0s', /positive/],
  ['--listen=8080', /such as :8080/],
  ['--listen=:65536', /such as :8080/],
]) {
  test(`refuses ${line}`, (t) => {
    t.throws(() => parseGoFlags(FLAGS, line.split(' ')), { message });
  });
}

test('a flag that does nothing is named once, and only when typed', (t) => {
  const notices = (...args) => ignoredFlagNotices(FLAGS, parseGoFlags(FLAGS, args));
  t.deepEqual(notices('-v=1'), []);
  t.deepEqual(notices('--rate=1', '--rate=2'), ['--rate does nothing here: nothing is throttled']);
});

test('a subcommand gets its arguments untouched, and answers -h with the flags', async (t) => {
  const run = async (...args) => {
    const seen = { output: '' };
    const program = new Command()
      .version('1')
      .enablePositionalOptions()
      .configureOutput({ writeOut: (text) => (seen.output += text) });
    useGoFlags(program.command('go'), FLAGS, async ({ values }) => void (seen.values = values));
    await program.parseAsync(['go', ...args], { from: 'user' });
    return seen;
  };
  const { values } = await run('-socket', '--version', '--v', '-5', '-elect');
  t.deepEqual(values, { ...DEFAULTS, socket: '--version', v: -5, elect: true });

  const help = await run('-v=1', '-h');
  t.is(help.values, undefined);
  t.regex(help.output, /--patience <duration>\n +how long to wait \(default: 10s\)[^]*without effect:\n +--rate/);
});

test('every spelling of a value means the same', (t) => {
  const spelling = fc.tuple(fc.constantFrom('-', '--'), fc.boolean());
  const spell = (name, value, [dashes, joined]) =>
    joined ? [`${dashes}${name}=${value}`] : [dashes + name, `${value}`];
  fc.assert(
    fc.property(fc.string({ unit: 'binary' }), fc.integer(), spelling, spelling, (socket, v, first, second) => {
      const { values } = parseGoFlags(FLAGS, [...spell('socket', socket, first), ...spell('v', v, second)]);
      t.deepEqual(values, { ...DEFAULTS, socket, v });
    }),
    SETTINGS,
  );
});

test('any command line gives every value, or one short and clean line of complaint', (t) => {
  const piece = fc.oneof(
    fc.constantFrom('-', '--', '=', '0', '1s', ':', ...Object.keys(FLAGS)),
    fc.string({ unit: 'binary' }),
  );
  const argument = fc.array(piece, { maxLength: 4 }).map((pieces) => pieces.join(''));
  fc.assert(
    fc.property(fc.array(argument, { maxLength: 4 }), (args) => {
      let values;
      try {
        ({ values } = parseGoFlags(FLAGS, args));
      } catch (error) {
        return error.constructor === Error && /^\P{Cc}{20,200}$/u.test(error.message);
      }
      return Object.keys(FLAGS).every((name) => values[name] !== undefined);
    }),
    SETTINGS,
  );
  t.pass();
});
