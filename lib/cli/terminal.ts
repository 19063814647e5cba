import { createInterface } from 'node:readline';
import { styleText } from 'node:util';
import { printable } from '../util/text.ts';

export type Tone = 'plain' | 'heading' | 'good' | 'warning' | 'bad';

export interface TerminalOptions {
  stdin: NodeJS.ReadableStream & { isTTY?: boolean };
  stdout: NodeJS.WriteStream;
  stderr: NodeJS.WriteStream;
  /** Standard output then carries the result alone, and messages go to standard error. */
  json: boolean;
  /** Whether to use colour on a TTY. Pipes and files never get it. */
  colour: boolean;
}

const STYLES = { heading: 'bold', good: 'green', warning: 'yellow', bad: 'red' } as const;
const MAX_LINE_LENGTH = 4000;
const COLUMN_GAP = 3;

/** The commands print through this, so that text from the cluster cannot inject escape codes or forge a line. */
export class Terminal {
  readonly #options: TerminalOptions;
  readonly #messages: NodeJS.WriteStream;

  constructor(options: TerminalOptions) {
    this.#options = options;
    this.#messages = options.json ? options.stderr : options.stdout;
  }

  /** A person reads the result, and not a program or a file. */
  get isInteractive(): boolean {
    return this.#options.stdout.isTTY === true;
  }

  /** One line. Its indentation is kept. */
  say(text = '', tone: Tone = 'plain'): void {
    const indentation = ' '.repeat(text.search(/[^ ]|$/));
    this.#messages.write(`${indentation}${this.#paint(text, tone, this.#messages)}\n`);
  }

  /** One line, of which only the label is coloured. */
  labelled(label: string, tone: Tone, text: string, width: number): void {
    const padding = ' '.repeat(Math.max(1, width - label.length));
    this.#messages.write(`${this.#paint(label, tone, this.#messages)}${padding}${printable(text, MAX_LINE_LENGTH)}\n`);
  }

  /** A note on standard error, which is not part of the result. */
  aside(text: string, tone: Tone = 'plain'): void {
    const { stderr } = this.#options;
    stderr.write(`${this.#paint(text, tone, stderr)}\n`);
  }

  warn(text: string): void {
    this.aside(`Warning: ${text}`, 'warning');
  }

  table(rows: string[][]): void {
    const cells = rows.map((row) => row.map((cell) => printable(cell, MAX_LINE_LENGTH)));
    const widths = cells[0]?.map((_, at) => cells.reduce((most, row) => Math.max(most, row[at]?.length ?? 0), 0));
    for (const row of cells) {
      const line = row.map((cell, at) => cell.padEnd((widths?.[at] ?? 0) + COLUMN_GAP)).join('');
      this.#messages.write(`${line.trimEnd()}\n`);
    }
  }

  /** Prints `value` if JSON was asked for, and otherwise calls `printText`. */
  result(value: object, printText: () => void = () => {}): void {
    if (!this.#options.json) return printText();
    // JSON.stringify escapes only the first 32 control characters.
    const text = JSON.stringify(value, undefined, 2).replace(/[\x7f-\x9f\p{Cf}\p{Zl}\p{Zp}]/gu, (character) =>
      character.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`),
    );
    this.#options.stdout.write(`${text}\n`);
  }

  /** Throws unless the answer is yes. */
  async confirmOrStop(question: string): Promise<void> {
    const { stdin } = this.#options;
    this.#messages.write(`${question} [y/N] `);
    const lines = createInterface({ input: stdin, terminal: false });
    const answer = await lines[Symbol.asyncIterator]().next();
    lines.close();
    if (answer.done || !stdin.isTTY) this.say();
    if (answer.done) throw new Error('the prompt got no answer, so nothing was changed: pass --yes to skip it');
    if (!/^y(es)?$/i.test(answer.value.trim())) throw new Error('you declined, so nothing was changed');
  }

  #paint(text: string, tone: Tone, stream: NodeJS.WriteStream): string {
    const line = printable(text, MAX_LINE_LENGTH);
    const coloured = tone !== 'plain' && this.#options.colour && stream.isTTY;
    return coloured ? styleText(STYLES[tone], line, { validateStream: false }) : line;
  }
}
