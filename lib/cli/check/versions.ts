// Version skew between this command, the functions, the CRDs and the bridges. It is a warning: growth still works.
import { readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { isBridge } from '../bridge/workload.ts';
import type { Reader } from '../../kube/cluster.ts';
import { resource } from '../../kube/objects.ts';
import { packageFile, packageVersion } from '../../util/package.ts';
import { command, firstFew } from '../../util/text.ts';
import type { Plugin } from '../../api/plugin.ts';
import { listDriverPods } from '../../volume/driver/instances.ts';
import { about, REAPPLY, type Finding } from './finding.ts';
import type { Install } from './functions.ts';

interface Schema {
  properties?: Record<string, Schema>;
  items?: Schema;
  enum?: unknown[];
}
interface Crd {
  metadata: { name: string };
  spec: { versions: { schema?: { openAPIV3Schema?: Schema } }[] };
}
export interface CrdPair {
  shipped: Crd;
  installed?: Crd;
}

export interface Versions {
  /** Of this command. */
  version: string;
  install: Pick<Install, 'webhook' | 'workloads'>;
  crds: CrdPair[];
  bridges: { plugin: Plugin; images: string[] }[];
}

const CRDS = resource<Crd>('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'customresourcedefinitions');
const VERSIONS = about('versions');
const CRD_FILES = [
  'manifests/crd.yaml',
  'manifests/rollout/crd.yaml',
  'manifests/rollout/operation-crd.yaml',
  'manifests/rollout/profile-crd.yaml',
];

export async function checkVersions(cluster: Reader, install: Install, plugins: Plugin[]): Promise<Finding[]> {
  const crds = await readCrds(cluster);
  const bridges = await Promise.all(
    plugins.map(async (plugin) => ({ plugin, images: await bridgeImagesOf(cluster, plugin) })),
  );
  return judgeVersions({ version: packageVersion(), install, crds, bridges });
}

function readCrds(cluster: Reader): Promise<CrdPair[]> {
  const all = CRD_FILES.map((file) => load(readFileSync(packageFile(file), 'utf8')) as Crd);
  return Promise.all(all.map(async (shipped) => ({ shipped, installed: await cluster.get(CRDS, shipped.metadata) })));
}

async function bridgeImagesOf(cluster: Reader, plugin: Plugin): Promise<string[]> {
  const pods = await listDriverPods(cluster, plugin.spec.pods);
  return pods.flatMap(({ spec }) => spec?.containers.filter(isBridge) ?? []).flatMap(({ image }) => image ?? []);
}

export function judgeVersions(versions: Versions): Finding[] {
  const { version, install, crds, bridges } = versions;
  const skew = [
    ...judgeFunctionVersions(versions),
    ...crds.flatMap(judgeCrd),
    ...bridges.flatMap((each) => judgeBridge(each, versions)),
  ];
  if (skew.length > 0 || !install.webhook) return skew;
  return [VERSIONS.ok(`The functions, the CRDs and any bridges match this command, which is ${version}.`)];
}

function judgeFunctionVersions({ version, install: { webhook, workloads } }: Versions): Finding[] {
  const messages: string[] = [];
  if (webhook && webhook.version !== version)
    messages.push(`This command is ${version}, and the functions are ${webhook.version}. Upgrade the older one.`);
  if (new Set(workloads.map(({ image }) => tagOf(image))).size > 1) {
    const images = workloads.map(({ name, image }) => `${name} has ${image}`);
    messages.push(`The functions run different images: ${images.join(', ')}. Use the same image for all of them.`);
  }
  return messages.map(VERSIONS.warning);
}

/** Compares fields instead of a version label, which also works for a CRD that was applied by hand. */
function judgeCrd({ shipped, installed }: CrdPair): Finding[] {
  const crd = `CRD ${shipped.metadata.name}`;
  if (!installed) return [VERSIONS.warning(`${crd} is not installed. ${REAPPLY}.`)];
  const [lacking, extra] = [fieldsOnlyIn(shipped, installed), fieldsOnlyIn(installed, shipped)];
  if (lacking) return [VERSIONS.warning(`${crd} is older than this command: it lacks ${lacking}. ${REAPPLY}.`)];
  return extra ? [VERSIONS.warning(`${crd} is newer than this command: it has ${extra}. Upgrade the command.`)] : [];
}

function fieldsOnlyIn(one: Crd, other: Crd): string {
  const [ours, theirs] = [one, other].map(({ spec }) =>
    spec.versions.flatMap(({ schema }) => fieldsOf(schema?.openAPIV3Schema)),
  );
  return firstFew(ours?.filter((field) => !theirs?.includes(field)) ?? []);
}

function fieldsOf({ properties = {}, items, enum: values = [] }: Schema = {}, path = ''): string[] {
  return [
    ...values.map((value) => `${path}=${String(value)}`),
    ...(items ? fieldsOf(items, path) : []),
    ...Object.entries(properties).flatMap(([name, schema]) => [
      `${path}.${name}`,
      ...fieldsOf(schema, `${path}.${name}`),
    ]),
  ];
}

function judgeBridge({ plugin, images }: Versions['bridges'][number], { version, install }: Versions): Finding[] {
  const { metadata, status } = plugin;
  const warn = (difference: string): Finding[] => {
    const fix = command`kubectl expand bridge upgrade ${metadata.name}`;
    return [about(`driver ${metadata.name}`).warning(`Its bridge ${difference}. To upgrade it: ${fix}`)];
  };
  const expected = install.webhook?.version ?? version;
  for (const { name, bridgeVersion = expected } of status?.instances ?? [])
    if (bridgeVersion !== expected) return warn(`at ${name} is ${bridgeVersion}, and the functions are ${expected}`);
  const ours = install.workloads[0]?.image;
  const other = ours && images.find((image) => tagOf(image) !== tagOf(ours));
  return other ? warn(`runs ${other}, and the functions run ${ours}`) : [];
}

/** The tag, or else the digest. A mirror changes the rest of an image's name. */
function tagOf(image = ''): string {
  const [name = '', digest = 'latest'] = image.split('@');
  return /:([^:/]+)$/.exec(name)?.[1] ?? digest;
}
