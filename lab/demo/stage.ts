import { HOLD_NAMESPACE_LABEL } from '../../lib/api/names.ts';
import { NAMESPACES, type Claim } from '../../lib/kube/objects.ts';
import { BRIDGE_CLIENT, bridgeSubject, startBridge } from '../bridge.ts';
import { LabFunction, type FunctionOptions } from '../cli.ts';
import { deliver, type CloudEvent } from '../cloudevents.ts';
import { LabCluster } from '../cluster.ts';
import { LabDriver, type DriverOptions } from '../driver.ts';
import type { Program } from '../program.ts';
import { World } from '../world.ts';
import { formatBytes } from '../../lib/util/quantity.ts';
import type { Narrator } from './narrator.ts';

const ALLOW_HOLDS = { [HOLD_NAMESPACE_LABEL]: 'enabled' };

/** Everything that the demo runs: a cluster, the three functions under their shipped accounts, and drivers. */
export class Stage {
  readonly lab = new LabCluster();
  readonly narrator: Narrator;
  readonly #programs: Program[] = [];
  readonly #drivers: LabDriver[] = [];
  #functions!: Record<'expand' | 'health', LabFunction>;
  #clientTls = '';

  constructor(narrator: Narrator) {
    this.narrator = narrator;
  }

  async open(): Promise<void> {
    const { lab } = this;
    await lab.start({ progress: (message) => this.narrator.say(message) });
    await lab.admin.patch(NAMESPACES, { name: 'default' }, { metadata: { labels: ALLOW_HOLDS } });
    this.#clientTls = `--client-tls-dir=${(await lab.certificate(BRIDGE_CLIENT)).folder}`;
    const tls = await lab.certificate();
    const [admit, expand, health] = await Promise.all([
      this.#start('csi-expander-admit', ['serve', 'admit'], { tls }),
      this.#start('csi-expander-expand', ['serve', 'expand', this.#clientTls]),
      this.#start('csi-expander-health', ['serve', 'health', this.#clientTls]),
    ]);
    this.#functions = { expand, health };
    await Promise.all([lab.installWebhook('validating', admit.tlsPort), lab.installWebhook('mutating', admit.tlsPort)]);
  }

  async close(): Promise<void> {
    await Promise.all(this.#programs.map((program) => program.kill()));
    for (const driver of this.#drivers) driver.stop();
    await this.lab.stop();
  }

  /** From here on the cluster reacts by itself, because `run` watches it. */
  async startWatching(): Promise<void> {
    await this.#start('csi-expander', ['run', this.#clientTls]);
  }

  async driver(options: DriverOptions): Promise<LabDriver> {
    const driver = await LabDriver.start(options);
    this.#drivers.push(driver);
    return driver;
  }

  /** A new driver, with its objects in a namespace that allows holds. */
  async world(options: DriverOptions, namespace = 'default'): Promise<World> {
    return World.create(this.lab.admin, namespace, await this.driver(options), ALLOW_HOLDS, this.lab.node);
  }

  /** Puts a bridge before the driver, and resolves with its endpoint. */
  async bridge(driver: LabDriver): Promise<string> {
    const tls = await this.lab.certificate(bridgeSubject(driver.settings.name));
    const { program, endpoint } = await startBridge(driver.endpoint, { tls });
    this.#programs.push(program);
    return endpoint;
  }

  /** Plays Knative's part. */
  async send(to: 'expand' | 'health', event: CloudEvent): Promise<void> {
    const { status, body } = await deliver(this.#functions[to], event);
    if (status >= 300) throw new Error(`${to} answered ${status} (${body.trim()}):\n${this.#functions[to].output}`);
  }

  kubectl(...args: string[]): Promise<void> {
    return this.narrator.kubectl(this.lab, args);
  }

  raise({ metadata }: Claim, size: string, expected?: 'is denied'): Promise<void> {
    const patch = JSON.stringify({ spec: { resources: { requests: { storage: size } } } });
    return this.narrator.kubectl(this.lab, ['patch', 'pvc', metadata.name, '-p', patch], { expected });
  }

  showClaim({ metadata }: Claim): Promise<void> {
    const columns = 'NAME:.metadata.name,REQUEST:.spec.resources.requests.storage,CAPACITY:.status.capacity.storage';
    return this.kubectl('get', 'pvc', metadata.name, '-o', `custom-columns=${columns}`);
  }

  showEvents(kind: string, name: string): Promise<void> {
    return this.kubectl('events', '--for', `${kind}/${name}`);
  }

  /** Measures the volume's file. The demo stops if it has another size than the story says. */
  showFile(world: World, claim: Claim, expected: string): void {
    const bytes = world.bytesOf(claim) ?? 0n;
    this.narrator.say(`The volume's file has ${bytes} bytes (${formatBytes(bytes)}).`);
    if (formatBytes(bytes) !== expected) throw new Error(`the demo expects ${expected} here`);
  }

  async #start(account: string, args: string[], options: FunctionOptions = {}): Promise<LabFunction> {
    const started = await LabFunction.start(args, {
      ...options,
      kubeconfig: await this.lab.kubeconfigForAccount(account),
    });
    this.#programs.push(started);
    return started;
  }
}
