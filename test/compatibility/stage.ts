// A cluster on which a built checkout, a release's or the present one, is installed and run.
import { loadAll } from 'js-yaml';
import { untilInEffect, untilPoliciesInEffect } from '../../lab/canary.ts';
import { LabFunction, runCli, startCli, type CliOptions } from '../../lab/cli.ts';
import type { LabCluster } from '../../lab/cluster.ts';
import { LabDriver, type DriverOptions } from '../../lab/driver.ts';
import { LOOPBACK, reservePort } from '../../lab/ports.ts';
import { succeeded, type Program } from '../../lab/program.ts';
import { World, type ClaimOptions, type PluginOptions } from '../../lab/world.ts';
import {
  CLAIMS,
  MUTATING_WEBHOOK_CONFIGURATIONS,
  resource,
  VALIDATING_WEBHOOK_CONFIGURATIONS,
  type Claim,
  type Pod,
} from '../../lib/kube/objects.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { build, cliOf } from './surface.ts';

// Public names are spelled out in this folder, so that renaming one in lib/ cannot rename it here too.
const DEFER = { 'csi-expander.dev/when-in-use': 'Defer' };
export const EDITS = { 'csi-expander.dev/edits': 'enabled' };
export const VOLUME_SIZES = resource('csi-expander.dev/v1alpha1', 'VolumeSize', 'volumesizes');
export const WEBHOOKS = [VALIDATING_WEBHOOK_CONFIGURATIONS, MUTATING_WEBHOOK_CONFIGURATIONS];

export class Stage {
  readonly lab: LabCluster;
  readonly #root: string;
  readonly #programs: Program[] = [];
  readonly #drivers: LabDriver[] = [];
  #shipped = [];
  #webhookPort = 0;

  constructor(lab: LabCluster, root: string) {
    this.lab = lab;
    this.#root = root;
  }

  /** Applies the checkout's own manifests/ and manifests/usage, with the webhooks pointed at loopback. */
  async install() {
    const input = succeeded(await build(this.lab, this.#root, { resources: ['manifests', 'manifests/usage'] }));
    succeeded(await this.lab.kubectl(['apply', '--server-side', '--filename=-'], { input }));
    await untilPoliciesInEffect(this.lab.admin);
    this.#shipped = loadAll(input);
    this.#webhookPort = await reservePort();
    await this.pointWebhooksAt('loopback');
  }

  /** Nothing runs behind the Service, so write no claim or pod while the webhooks point there. */
  async pointWebhooksAt(target: 'loopback' | 'the Service') {
    const { admin, authority } = this.lab;
    const onLoopback = ({ clientConfig, ...webhook }) => {
      const url = `https://${LOOPBACK}:${this.#webhookPort}${clientConfig.service.path}`;
      return { ...webhook, clientConfig: { url, caBundle: btoa(authority.keyPair.cert) } };
    };
    for (const configurations of WEBHOOKS) {
      const { metadata, webhooks } = this.#shipped.find(({ kind }) => kind === configurations.kind);
      await admin.patch(configurations, metadata, {
        webhooks: target === 'loopback' ? webhooks.map(onLoopback) : webhooks,
      });
      await untilInEffect(admin, configurations);
    }
  }

  /** Runs a command to its end, as the administrator. */
  cli(line: string) {
    return runCli(line.split(' '), { cli: cliOf(this.#root), kubeconfig: this.lab.kubeconfig });
  }

  start(line: string, options: CliOptions = {}) {
    const program = startCli(line.split(' '), { cli: cliOf(this.#root), kubeconfig: this.lab.kubeconfig, ...options });
    this.#programs.push(program);
    return program;
  }

  /** Starts `run` or `serve NAME` as its own service account. */
  async serve(line: string) {
    const args = line.split(' ');
    const kubeconfig = await this.lab.kubeconfigForAccount(
      args[0] === 'run' ? 'csi-expander' : `csi-expander-${args[1]}`,
    );
    const hasWebhooks = args[0] === 'run' || args[1] === 'admit';
    const tls = hasWebhooks ? { tls: await this.lab.certificate(), tlsPort: this.#webhookPort } : {};
    const program = await LabFunction.start(args, { cli: cliOf(this.#root), kubeconfig, ...tls });
    this.#programs.push(program);
    await program.until('it to be ready', async () => (await fetch(`${program.url}/readyz`)).ok);
    return program;
  }

  /** A namespace that allows holds, and a driver that is named after it. */
  async world(name: string, options: DriverOptions = {}, labels = {}) {
    const driver = await LabDriver.start({ ...options, name: `${name}.csi.test` });
    this.#drivers.push(driver);
    return World.create(this.lab.admin, name, driver, { 'csi-expander.dev/hold': 'enabled', ...labels }, this.lab.node);
  }

  /** Ends every program and driver that was started so far. */
  async clear() {
    await Promise.all(this.#programs.splice(0).map((program) => program.kill()));
    for (const driver of this.#drivers.splice(0)) driver.stop();
  }
}

export const conditionOf = (claim: Claim, name: string) =>
  claim.status?.conditions?.find(({ type }) => type === `csi-expander.dev/${name}`);

export const isHeld = (pod: Pod) =>
  Boolean(pod.spec?.schedulingGates?.some(({ name }) => name === 'csi-expander.dev/expanding'));

export async function healthyPlugin(world: World, options?: PluginOptions) {
  return world.until(PLUGINS, await world.plugin(options), ({ status }) => status?.phase === 'Healthy');
}

export const waitsFor = (world: World, claim: Claim, reason: string) =>
  world.until(CLAIMS, claim, (latest) => conditionOf(latest, 'Waiting')?.reason === reason);

/** A claim that asks for 2Gi while a pod runs on its 1Gi. */
export async function deferredClaim(world: World, options: ClaimOptions = {}) {
  const claim = await world.claim({ annotations: DEFER, ...options });
  const pod = await world.pod({ claims: [claim] });
  await world.raise(claim, '2Gi');
  await waitsFor(world, claim, 'InUse');
  return { claim, pod };
}

/** A claim that asks for 2Gi and is still attached, and a new pod that waits for it. */
export async function heldPod(world: World, options: ClaimOptions = {}) {
  const claim = await world.claim({ annotations: DEFER, ...options });
  const attachment = await world.attach(claim);
  await world.raise(claim, '2Gi');
  await waitsFor(world, claim, 'Attached');
  const spec = { schedulingGates: [{ name: 'example.com/other' }] };
  const pod = await world.pod({ name: claim.metadata.name, labels: { app: 'db' }, claims: [claim], node: null, spec });
  return { claim, attachment, pod };
}
