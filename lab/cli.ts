import { packageFile } from '../lib/util/package.ts';
import type { TlsFiles } from './authority.ts';
import { LOOPBACK } from './ports.ts';
import { Program, runProgram, type Outcome, type ProgramOptions, type RunOptions } from './program.ts';

export interface CliOptions extends ProgramOptions {
  /** Given as `KUBECONFIG`. Without one it finds no cluster, and never the developer's own. */
  kubeconfig?: string;
  nodeFlags?: string[];
  /** Another build's cli.js. */
  cli?: string;
}

export interface FunctionOptions extends CliOptions {
  /** Also serves HTTPS, at `tlsPort`. */
  tls?: TlsFiles;
  /** By default the system chooses these. To come back at the same address, give one from `reservePort`. */
  port?: number;
  tlsPort?: number;
}

function invocation(args: string[], options: CliOptions): [string, string[], ProgramOptions] {
  const { kubeconfig = '/no/kubeconfig', nodeFlags = [], cli = packageFile('dist/cli.js') } = options;
  const env = { KUBECONFIG: kubeconfig, KUBERNETES_SERVICE_HOST: undefined, ...options.env };
  return [process.execPath, [...nodeFlags, cli, ...args], { ...options, env }];
}

/** Runs a command of the built dist/cli.js to its end, whatever its exit code. */
export function runCli(args: string[], options: CliOptions & RunOptions = {}): Promise<Outcome> {
  return runProgram(...invocation(args, options));
}

/** Starts a command of the built dist/cli.js, with exactly these arguments. */
export function startCli(args: string[], options: CliOptions = {}): Program {
  return new Program(...invocation(args, options));
}

/** `serve …` or `run`, as a real process on loopback. */
export class LabFunction extends Program {
  port = 0;
  tlsPort = 0;

  /** Resolves once it listens. */
  static async start(args: string[], options: FunctionOptions = {}): Promise<LabFunction> {
    const { tls, port = 0, tlsPort = 0 } = options;
    const flags = [`--bind-address=${LOOPBACK}`];
    if (tls)
      flags.push(`--tls-cert-file=${tls.certFile}`, `--tls-private-key-file=${tls.keyFile}`, `--tls-port=${tlsPort}`);
    const env = { PORT: String(port), ...options.env };
    const started = new LabFunction(...invocation([...args, ...flags], { ...options, env }));
    try {
      started.port = await listeningPort(started, { tls: false });
      if (tls) started.tlsPort = await listeningPort(started, { tls: true });
      return started;
    } catch (error) {
      await started.kill();
      throw error;
    }
  }

  get url(): string {
    return `http://${LOOPBACK}:${this.port}`;
  }

  /** The sum of a metric's samples that have these labels. */
  async metric(name: string, labels: Record<string, string> = {}): Promise<number> {
    const lines = (await (await fetch(`${this.url}/metrics`)).text()).split('\n');
    const wanted = Object.entries(labels).map(([label, value]) => `${label}="${value}"`);
    return lines
      .filter((line) => line.split(/[{ ]/, 1)[0] === name && wanted.every((label) => line.includes(label)))
      .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  }
}

/** The port in the first "listening" line of the log that has these fields. */
export async function listeningPort(program: Program, fields: Record<string, unknown>): Promise<number> {
  const wanted = Object.entries({ msg: 'listening', ...fields });
  const line = await program.until('it to listen', () =>
    program.logs.find((entry) => wanted.every(([key, value]) => entry[key] === value)),
  );
  return Number(line.port);
}
