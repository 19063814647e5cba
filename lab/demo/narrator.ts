import { styleText } from 'node:util';
import type { LabCluster } from '../cluster.ts';
import { shellWord } from '../../lib/util/text.ts';

type Style = 'bold' | 'cyan' | 'red' | 'yellow';

export interface KubectlOptions {
  expected?: 'succeeds' | 'is denied';
  input?: string;
}

/** Tells the story, and shows each kubectl command with what it really printed. */
export class Narrator {
  readonly #out: NodeJS.WritableStream;
  readonly #colour: boolean;
  #chapters = 0;

  constructor(out: NodeJS.WritableStream, colour: boolean) {
    this.#out = out;
    this.#colour = colour;
  }

  chapter(title: string): void {
    this.#print(`\n${++this.#chapters}. ${title}`, 'bold');
  }

  say(text: string): void {
    this.#print(`\n${text}`);
  }

  /** One line in a list of what happens. */
  note(text: string): void {
    this.#print(`  ${text}`);
  }

  /** The demo stops if the command does not end as the story says. */
  async kubectl(lab: LabCluster, args: string[], { expected = 'succeeds', input }: KubectlOptions = {}): Promise<void> {
    const { code, stdout, stderr } = await lab.kubectl(args, { input });
    const indented = (text: string): string => text.trimEnd().replace(/^/gm, '  ');
    this.#print(
      `\n  $ kubectl ${args.map(quoted).join(' ')}${input ? ` <<EOF\n${indented(`${input}EOF`)}` : ''}`,
      'cyan',
    );
    if (stderr) this.#print(indented(stderr), code === 0 ? 'yellow' : 'red');
    if (stdout) this.#print(indented(stdout));
    const wentAsTold = expected === 'succeeds' ? code === 0 : stderr.includes('denied the request');
    if (!wentAsTold) throw new Error(`the demo expects that this command ${expected}, but it ended otherwise`);
  }

  #print(text: string, style?: Style): void {
    this.#out.write(`${style && this.#colour ? styleText(style, text) : text}\n`);
  }
}

/** `shellWord` would also quote a flag, because a name must never pass for one. */
function quoted(argument: string): string {
  return /^-[\w=,./:-]+$/.test(argument) ? argument : shellWord(argument);
}
