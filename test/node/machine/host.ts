import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, openSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { runProgram, succeeded } from '../../../lab/program.ts';

export const SERVICE_RANGE = '10.96.0.0/24';
/** The test driver's disks. Every node sees the same folder, as every node of a cloud can reach the same disks. */
const DISKS = '/var/lib/loop-disks';

/** The network, mounts and host name of one node, and the programs that run in them. */
export class Host {
  readonly name: string;
  readonly address: string;
  readonly podRange: string;
  readonly #work: string;
  /** The command that runs another in this host's namespaces. */
  readonly #enter: string[];

  private constructor(work: string, name: string, subnet: string, enter: string[]) {
    this.name = name;
    this.address = `${subnet}.1`;
    this.podRange = `${subnet}.0/24`;
    this.#work = work;
    this.#enter = enter;
    this.#isolate();
  }

  /** Takes the namespaces of this process, which must be private ones. */
  static first(work: string): Host {
    const host = new Host(work, 'node', '10.88.0', []);
    host.run('ip', 'route', 'add', SERVICE_RANGE, 'dev', 'pods');
    return host;
  }

  /** Makes new namespaces, whose only link leads to `first`. So the kube-proxy there serves both. */
  static async second(first: Host): Promise<Host> {
    const keeper = spawn('unshare', ['--net', '--mount', '--uts', 'sh', '-c', 'echo; exec sleep inf']);
    await once(keeper.stdout, 'data');
    const enter = ['nsenter', `--target=${keeper.pid}`, '--net', '--mount', '--uts'];
    const second = new Host(first.#work, 'node-2', '10.88.1', enter);
    first.run('ip', 'link', 'add', 'wire', 'type', 'veth', 'peer', 'name', 'wire', 'netns', `${keeper.pid}`);
    first.#route(second.podRange, second);
    second.#route('default', first);
    return second;
  }

  run(...command: string[]): string {
    const [program, ...args] = [...this.#enter, ...command];
    return execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe' });
  }

  async runAsync(...command: string[]): Promise<void> {
    const [program, ...args] = [...this.#enter, ...command];
    succeeded(await runProgram(program, args));
  }

  /** Starts a daemon. If it ends, so does the whole cluster. */
  start(daemon: string, flags: Record<string, string | number | boolean>): void {
    const log = openSync(join(this.#folder('log'), `${daemon}.log`), 'a');
    const options = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const [program, ...args] = [...this.#enter, daemon, ...options];
    // Linux shares CPU out by session. In one, a whole cluster would get as much as any single other program.
    spawn(program, args, { stdio: ['ignore', log, log], detached: true }).on('exit', (code) => {
      console.error(`${daemon} on ${this.name} ended with code ${code}`);
      process.exit(1);
    });
  }

  /** Writes a file of this host's own, and returns its path. */
  write(name: string, content: string | object): string {
    const path = join(this.#folder('etc'), name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content));
    return path;
  }

  #folder(kind: 'etc' | 'lib' | 'log'): string {
    return join(this.#work, kind, this.name);
  }

  #bind(source: string, target: string): void {
    this.run('mkdir', '-p', source, target);
    this.run('mount', '--bind', source, target);
  }

  #route(range: string, peer: Host): void {
    this.run('ip', 'address', 'add', this.address, 'peer', peer.address, 'dev', 'wire');
    this.run('ip', 'link', 'set', 'wire', 'up');
    this.run('ip', 'route', 'add', range, 'via', peer.address);
  }

  #isolate(): void {
    this.run('hostname', this.name);
    this.#bind(this.#folder('lib'), '/var/lib');
    this.#bind(this.#folder('log'), '/var/log');
    this.#bind(join(this.#work, 'lib/disks'), DISKS);
    this.run('mount', '-t', 'tmpfs', 'tmpfs', '/run');
    // The kubelet insists on these, and they are the whole machine's. It is shown plain files instead.
    const kernel = {
      'vm/overcommit_memory': 1,
      'vm/panic_on_oom': 0,
      'kernel/panic': 10,
      'kernel/panic_on_oops': 1,
      'kernel/keys/root_maxkeys': 1_000_000,
      'kernel/keys/root_maxbytes': 25_000_000,
    };
    for (const [name, value] of Object.entries(kernel)) {
      this.run('mount', '--bind', this.write(`sys/${name}`, `${value}\n`), `/proc/sys/${name}`);
    }
    // unshare has cut these mounts off from all others, so sharing them reaches only this host's containers.
    this.run('mount', '--make-rshared', '/');

    this.run('ip', 'link', 'set', 'lo', 'up');
    // A bridge without an address of its own takes a port's, which changes as pods come and go.
    this.run('ip', 'link', 'add', 'pods', 'address', '02:00:00:00:00:01', 'type', 'bridge');
    this.run('ip', 'address', 'add', `${this.address}/24`, 'dev', 'pods');
    this.run('ip', 'link', 'set', 'pods', 'up');
    this.run('sh', '-c', 'echo 1 > /proc/sys/net/ipv4/ip_forward');
  }
}
