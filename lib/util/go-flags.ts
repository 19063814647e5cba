// Command lines as Go's `flag` package reads them, for the commands that stand in for a Go program.
import type { Command } from 'commander';
import { printable } from './text.ts';
import { parseDuration } from './duration.ts';

/** How the text of a value is read. */
export interface Kind<T> {
  /** What the help calls the value. A switch has none, and never takes the next argument. */
  placeholder?: string;
  /** Completes "give ...". */
  expected: string;
  /** Undefined for text that is not such a value. */
  read(text: string): T | undefined;
  /** For a flag whose repeats add up. Otherwise the last one wins. */
  merge?(earlier: T, later: T): T;
}

export interface Flag<T> {
  kind: Kind<T>;
  /** The default, as it would be typed. */
  fallback: string;
  help: string;
  /** Accepted only so that existing manifests keep working. `help` says why it does nothing. */
  ignored?: boolean;
}

export type Flags = Record<string, Flag<unknown>>;
export type Values<F extends Flags> = { [Name in keyof F]: F[Name] extends Flag<infer T> ? T : never };

export interface Parsed<F extends Flags> {
  values: Values<F>;
  /** The flags that were typed, each once. */
  given: (keyof F & string)[];
  /** `-h` or `-help` was met, and reading stopped there. */
  wantsHelp: boolean;
}

export function flag<T>(kind: Kind<T>, fallback: string, help: string): Flag<T> {
  return { kind, fallback, help };
}

export function ignoredFlag<T>(kind: Kind<T>, fallback: string, why: string): Flag<T> {
  return { kind, fallback, help: why, ignored: true };
}

export const TEXT: Kind<string> = { placeholder: 'text', expected: 'any text', read: (text) => text };

export const SWITCH: Kind<boolean> = {
  expected: 'true or false',
  read: (text) =>
    /^(1|t|T|true|True|TRUE)$/.test(text) ? true : /^(0|f|F|false|False|FALSE)$/.test(text) ? false : undefined,
};

export const INTEGER: Kind<number> = {
  placeholder: 'number',
  expected: 'a whole number, such as 10',
  read(text) {
    if (!/^[+-]?(0x(_?[\da-f])+|0o(_?[0-7])+|0b(_?[01])+|0(_?[0-7])*|[1-9](_?\d)*)$/i.test(text)) return undefined;
    // Go reads a leading zero as octal.
    const size = Number(text.replace(/^[+-]|_/g, '').replace(/^0(?=\d)/, '0o'));
    if (!Number.isSafeInteger(size)) return undefined;
    return text.startsWith('-') ? 0 - size : size;
  },
};

export const DECIMAL: Kind<number> = {
  placeholder: 'number',
  expected: 'a number, such as 2.5',
  read: (text) => (/^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text) ? Number(text) : undefined),
};

/** Milliseconds. */
export const DURATION: Kind<number> = {
  placeholder: 'duration',
  expected: 'a duration with a unit, such as 30s or 1m30s',
  read: parseDuration,
};

/** `host:port` or `:port`, as Go's `net.Listen` takes it; null for the empty text, which means "do not listen". */
export const LISTEN_ADDRESS: Kind<{ host?: string; port: number } | null> = {
  placeholder: 'host:port',
  expected: 'an address such as :8080 or 127.0.0.1:8080',
  read(text) {
    if (text === '') return null;
    const [, ipv6, name, port] = /^(?:\[([\da-fA-F:.]+)\]|([\w.-]*)):(\d{1,5})$/.exec(text) ?? [];
    return port && Number(port) <= 65535 ? { host: ipv6 ?? (name || undefined), port: Number(port) } : undefined;
  },
};

/** Those values of `kind` that pass `test`. */
export function narrowed<T>(kind: Kind<T>, expected: string, test: (value: T) => boolean): Kind<T> {
  return {
    ...kind,
    expected,
    read(text) {
      const value = kind.read(text);
      return value !== undefined && test(value) ? value : undefined;
    },
  };
}

export const POSITIVE_DURATION = narrowed(
  DURATION,
  'a positive duration with a unit, such as 30s or 1m30s',
  (value) => value > 0,
);

/** Splits `-name`, `--name` or either with `=value`. Undefined for an argument that is no flag. */
export function splitFlag(argument: string): { name: string; value?: string } | undefined {
  const [, name, value] = /^--?([^-=][^=]*)(?:=(.*))?$/s.exec(argument) ?? [];
  return name === undefined ? undefined : { name, value };
}

/** Unlike Go, it refuses a stray word: Go would silently drop every flag after it. */
export function parseGoFlags<F extends Flags>(flags: F, args: readonly string[]): Parsed<F> {
  const typed = new Map<string, unknown>();
  const rest = [...args];
  let wantsHelp = false;

  for (let argument = rest.shift(); argument !== undefined; argument = rest.shift()) {
    if (argument === '--' && rest.length === 0) break;
    const split = splitFlag(argument);
    if (!split)
      throw new Error(`${quoted(argument)} is not a flag: write --name=value, and a switch as --name or --name=false`);

    const { name } = split;
    const kind = Object.hasOwn(flags, name) ? flags[name]?.kind : undefined;
    if (!kind) {
      wantsHelp = name === 'h' || name === 'help';
      if (wantsHelp) break;
      throw new Error(`there is no flag ${quoted(`--${name}`)}: --help lists them`);
    }
    const text = split.value ?? (kind.placeholder ? rest.shift() : 'true');
    if (text === undefined) throw new Error(`--${name} needs a value: give ${kind.expected}`);
    const value = readValue(name, kind, text);
    typed.set(name, kind.merge && typed.has(name) ? kind.merge(typed.get(name), value) : value);
  }

  const values = Object.entries(flags).map(([name, { kind, fallback }]) => [
    name,
    typed.has(name) ? typed.get(name) : readValue(name, kind, fallback),
  ]);
  return { values: Object.fromEntries(values), given: [...typed.keys()], wantsHelp };
}

/** One line for each flag that was typed and does nothing. */
export function ignoredFlagNotices<F extends Flags>(flags: F, { given }: Parsed<F>): string[] {
  return given.flatMap((name) => (flags[name]?.ignored ? [`--${name} does nothing here: ${flags[name].help}`] : []));
}

/** Makes `command` read its arguments as Go would, list `flags` in its help, and then run `action`. */
export function useGoFlags<F extends Flags>(
  command: Command,
  flags: F,
  action: (parsed: Parsed<F>) => Promise<void>,
): void {
  command
    .usage('[flags]')
    .helpOption(false)
    .allowUnknownOption()
    .allowExcessArguments()
    .addHelpText('after', () => describeFlags(flags))
    .action(async () => {
      const parsed = parseGoFlags(flags, command.args);
      if (parsed.wantsHelp) command.outputHelp();
      else await action(parsed);
    });
}

function describeFlags(flags: Flags): string {
  const entries = Object.entries(flags);
  const section = (title: string, ignored: boolean): string[] => {
    const lines = entries
      .filter(([, each]) => Boolean(each.ignored) === ignored)
      .map(([name, { kind, fallback, help }]) => {
        const usage = kind.placeholder ? `--${name} <${kind.placeholder}>` : `--${name}`;
        const shown = !ignored && fallback !== '' && fallback !== 'false';
        return `  ${usage}\n      ${help}${shown ? ` (default: ${fallback})` : ''}`;
      });
    return lines.length > 0 ? ['', title, ...lines] : [];
  };
  return [...section('Flags, with one dash or two:', false), ...section('Accepted, and without effect:', true)].join(
    '\n',
  );
}

function readValue<T>(name: string, kind: Kind<T>, text: string): T {
  const value = kind.read(text);
  if (value === undefined) throw new Error(`--${name} cannot be ${quoted(text)}: give ${kind.expected}`);
  return value;
}

function quoted(text: string): string {
  return `"${printable(text, 80)}"`;
}

const PATH = narrowed(TEXT, 'a plain path such as /metrics', (path) => /^\/[\w./~-]*$/.test(path));
const ONE_LOG = 'the log is always JSON lines on standard output';

/** The flags that Kubernetes' libraries give to every CSI sidecar. */
export const COMPONENT_FLAGS = {
  'metrics-path': flag(PATH, '/metrics', 'the path of the metrics'),
  v: flag(INTEGER, '0', 'from 4 up, debug lines are logged too'),
  automaxprocs: ignoredFlag(SWITCH, 'false', "it tunes Go's scheduler"),
  vmodule: ignoredFlag(TEXT, '', 'it names Go source files'),
  'logging-format': ignoredFlag(TEXT, '', ONE_LOG),
  'log-flush-frequency': ignoredFlag(DURATION, '5s', ONE_LOG),
  'log-json-split-stream': ignoredFlag(SWITCH, 'false', ONE_LOG),
  'log-json-info-buffer-size': ignoredFlag(TEXT, '', ONE_LOG),
  'log-text-split-stream': ignoredFlag(SWITCH, 'false', ONE_LOG),
  'log-text-info-buffer-size': ignoredFlag(TEXT, '', ONE_LOG),
};
