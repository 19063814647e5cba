import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { basename } from 'node:path';
import { messageOf } from '../lib/util/text.ts';
import { afterOurExit } from './cleanup.ts';
import { eventually, type Truthy } from './eventually.ts';

export interface ProgramOptions {
  /** Added to this process's environment. Undefined removes a variable. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
}

export interface Outcome {
  /** Null if a signal ended it. */
  code: number | null;
  stdout: string;
  stderr: string;
}

/** Of each stream, so that a chatty server cannot fill our memory. */
const KEPT_CHARACTERS = 16 * 1024 * 1024;

/** A child process whose output is kept, and which never outlives this one. */
export class Program {
  readonly name: string;
  readonly child: ChildProcessWithoutNullStreams;
  readonly ended: Promise<Outcome>;
  stdout = '';
  stderr = '';
  running = true;

  constructor(file: string, args: string[], { env, cwd }: ProgramOptions = {}) {
    this.name = basename(file);
    // In a group of its own, so that Ctrl-C reaches only us, and we choose the order of the shutdown.
    this.child = spawn(file, args, { cwd, env: { ...process.env, ...env }, detached: true });
    if (this.child.pid) this.child.once('exit', afterOurExit('kill -9 "-$1"', String(this.child.pid)));
    this.child.stdin.on('error', () => {});
    this.child.on('error', (error) => (this.stderr += error.message));
    for (const stream of ['stdout', 'stderr'] as const) {
      this.child[stream].setEncoding('utf8').on('data', (text: string) => {
        this[stream] += text;
        if (this[stream].length > KEPT_CHARACTERS) this[stream] = this[stream].slice(-KEPT_CHARACTERS / 2);
      });
    }
    this.ended = new Promise((resolve) => {
      this.child.once('close', (code) => {
        this.running = false;
        resolve({ code, stdout: this.stdout, stderr: this.stderr });
      });
    });
  }

  get output(): string {
    return this.stdout + this.stderr;
  }

  /** The JSON lines of its standard output so far. */
  get logs(): Record<string, unknown>[] {
    const complete = this.stdout.split('\n').slice(0, -1);
    return complete.filter((line) => line.startsWith('{')).map((line) => JSON.parse(line));
  }

  /** As `eventually`, but it fails at once, with the last output, if the program ends first. */
  async until<T>(what: string, check: () => T | Promise<T>): Promise<Truthy<T>> {
    try {
      return await eventually(what, check, { isHopeless: () => !this.running });
    } catch (error) {
      const lastWords = this.output.trim().split('\n').slice(-8).join('\n');
      throw new Error(`${messageOf(error)}\n${this.name} ${this.running ? 'last said' : 'ended with'}:\n${lastWords}`);
    }
  }

  /** SIGTERM, and the wait for its end. */
  stop(): Promise<Outcome> {
    return this.kill('SIGTERM');
  }

  kill(signal: NodeJS.Signals = 'SIGKILL'): Promise<Outcome> {
    this.child.kill(signal);
    return this.ended;
  }
}

export interface RunOptions extends ProgramOptions {
  input?: string;
}

/** Runs a program to its end, whatever its exit code. */
export function runProgram(file: string, args: string[], options: RunOptions = {}): Promise<Outcome> {
  const program = new Program(file, args, options);
  program.child.stdin.end(options.input);
  return program.ended;
}

/** The standard output of a program that had to succeed. */
export function succeeded({ code, stdout, stderr }: Outcome): string {
  if (code !== 0) throw new Error((stderr || stdout).trim() || `it ended with code ${code}`);
  return stdout;
}
