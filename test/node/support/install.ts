// The kustomize steps of docs/install.md.
import { writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import test from 'ava';
import { temporaryFolder } from '../../../lab/cleanup.ts';
import { packageFile } from '../../../lib/util/package.ts';
import { expander, kubectl, productImage, splitImage, tryHelm, tryKubectl } from './cluster.ts';
import type { LoopDriver } from './driver.ts';
import { untilReady } from './knative.ts';

interface Settings {
  components?: string[];
  /** More flags for `run`. */
  flags?: string[];
  image?: string;
  /** The checkout that has the manifests. */
  root?: string;
}

export class Install {
  readonly #folder = temporaryFolder();
  readonly #resources: string[];

  constructor(...resources: string[]) {
    this.#resources = resources;
    this.configure({});
  }

  get guardOnly(): boolean {
    return this.#resources.includes('manifests/guard-only');
  }

  get #onKnative(): boolean {
    return this.#resources.includes('knative');
  }

  /** From the next `apply` on. */
  configure({ components = [], flags = [], image = productImage, root = packageFile('.') }: Settings): this {
    const [newName, newTag] = splitImage(image);
    const paths = (names: string[]) => names.map((name) => relative(this.#folder.path, join(root, name)));
    const patches = flags.map((value) => ({
      target: { kind: 'Deployment', name: 'csi-expander' },
      patch: JSON.stringify([{ op: 'add', path: '/spec/template/spec/containers/0/args/-', value }]),
    }));
    const kustomization = {
      resources: paths(this.#resources),
      components: paths(components),
      images: [{ name: 'csi-expander', newName, newTag }],
      patches,
    };
    writeFileSync(join(this.#folder.path, 'kustomization.yaml'), JSON.stringify(kustomization));
    return this;
  }

  async start(): Promise<void> {
    await kubectl('apply', '-k', packageFile('manifests'));
    await expander('certs');
    await this.apply();
    await (this.#onKnative ? untilReady('ksvc,broker,trigger,containersource,pingsource') : rolledOut());
  }

  /** Gives a deployed driver its plugin. */
  async connect(driver: LoopDriver): Promise<void> {
    await (this.#guards(driver) ? driver.guard() : driver.bridge());
    await driver.pluginReady();
  }

  async disconnect(driver: LoopDriver): Promise<void> {
    const plugin = `csiplugin/${driver.name}`;
    if (this.#guards(driver)) await kubectl('delete', plugin, '--ignore-not-found');
    else if (await kubectl('get', plugin, '--ignore-not-found')) await driver.unbridge();
  }

  #guards(driver: LoopDriver): boolean {
    return this.guardOnly || driver.keepsResizer;
  }

  async apply(): Promise<void> {
    await kubectl('apply', '-k', this.#folder.path);
  }

  async remove(): Promise<void> {
    await expander('prepare-uninstall', '--ignore-lagging-templates');
    if (this.#onKnative)
      await kubectl('delete', 'ksvc', '--all', '--cascade=foreground', '-n', 'csi-expander', '--timeout=2m');
    await kubectl('delete', '-k', this.#folder.path, '--ignore-not-found', '--timeout=2m');
    this.#folder.remove();
  }
}

export function rolledOut(namespace = 'csi-expander'): Promise<string> {
  return kubectl('-n', namespace, 'rollout', 'status', 'deployment/csi-expander', '--timeout=4m');
}

/** Gives the file's stories an install, and drivers that are connected to it. */
export function useInstall(install: Install, ...drivers: LoopDriver[]): void {
  test.before('install', async () => {
    await Promise.all([install.start(), ...drivers.map((driver) => driver.deploy())]);
    await Promise.all(drivers.map((driver) => install.connect(driver)));
  });
  test.after.always('uninstall', async () => {
    await Promise.all(drivers.map((driver) => install.disconnect(driver))).finally(() =>
      Promise.all([install.remove(), ...drivers.map((driver) => driver.remove())]),
    );
  });
}

/** For a file whose story installs the chart itself, so that the next file finds the cluster as it was. */
export function removeChartAfterwards(namespace: string, driver: LoopDriver): void {
  test.after.always('clean up', async () => {
    await tryHelm('uninstall', 'expander', '-n', namespace, '--no-hooks');
    await tryKubectl('delete', '-k', packageFile('manifests/mutating-policy'), '--ignore-not-found');
    await kubectl('delete', `namespace/${namespace}`, '--ignore-not-found', '--wait=false');
    await driver.remove();
    const crds = (await kubectl('get', 'crd', '--output=name')).match(/^.*\.csi-expander\.dev$/gm);
    if (crds) await kubectl('delete', ...crds, '--timeout=2m');
  });
}
