// Records a release for test/cluster/compatibility*.test.ts, by running it on a real API server:
//   npx tsx test/compatibility/record.ts BUILT_CHECKOUT [NAME]
// NAME replaces the version in the folder's name, for a release that shares its version with another.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { dump } from 'js-yaml';
import { format, resolveConfig } from 'prettier';
import { LabCluster, type LabOptions } from '../../lab/cluster.ts';
import { observe } from './behavior.ts';
import { captureRotation, captureSecrets } from './certificates.ts';
import { RECORDS } from './records.ts';
import { Stage } from './stage.ts';
import { captureSituations } from './stored.ts';
import { build, describeCommand, describeCrds, manifestPaths, publicNames } from './surface.ts';
import { captureMoments, observeWorkloadCommands } from './workloads.ts';

const INSTALLS = [['manifests', 'manifests/standalone'], ['manifests', 'manifests/guard-only'], ['knative']];
const HAS_OBJECTS = ['situations', 'moments'];

if (!process.argv[2]) throw new Error('name a checkout of the release, in which "npm ci" has run');
const root = resolve(process.argv[2]);
const { version } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
const release = process.argv[3] ?? version;
const folder = join(RECORDS, `v${release}`);
if (existsSync(folder)) throw new Error(`${folder} exists, and a record is never changed`);

/** Whatever is deeper than `flowLevel` goes on one line, if it fits. */
async function write(part: string, content: unknown, flowLevel: number) {
  const filepath = join(folder, `${part}.yaml`);
  const yaml = dump(content, { flowLevel, lineWidth: -1, noRefs: !HAS_OBJECTS.includes(part), skipInvalid: true });
  const text = `# Written by record.ts from release ${release}. Do not edit it.\n${yaml}`;
  mkdirSync(folder, { recursive: true });
  writeFileSync(filepath, await format(text, { ...(await resolveConfig(filepath)), filepath }));
  console.log(filepath);
}

async function commandsFrom(command: string) {
  const all = { [command]: await describeCommand(root, command) };
  for (const name of all[command].commands) Object.assign(all, await commandsFrom(`${command} ${name}`));
  return all;
}

/** Each folder by itself, and each component on each install, as far as they build. */
async function kustomizations(lab: LabCluster) {
  const files = manifestPaths(root).filter((path) => path.endsWith('/kustomization.yaml'));
  const candidates = files.flatMap((file) =>
    readFileSync(join(root, file), 'utf8').includes('kind: Component')
      ? INSTALLS.map((resources) => ({ resources, components: [dirname(file)] }))
      : [{ resources: [dirname(file)] }],
  );
  const outcomes = await Promise.all(candidates.map((each) => build(lab, root, each)));
  return candidates.filter((_, at) => outcomes[at].code === 0);
}

/** Makes equal objects one, which YAML then writes once. */
function shareObjects(situations) {
  const first = new Map<string, unknown>();
  for (const { objects } of Object.values(situations)) {
    for (const [title, object] of Object.entries(objects)) {
      const text = JSON.stringify(object);
      if (!first.has(text)) first.set(text, object);
      objects[title] = first.get(text);
    }
  }
  return situations;
}

async function onStage(options: LabOptions, work: (stage: Stage) => Promise<void>) {
  const lab = await new LabCluster().start({ manifests: [], ...options });
  const stage = new Stage(lab, root);
  try {
    await stage.install();
    await work(stage);
  } finally {
    await stage.clear();
    await lab.stop();
  }
}

await onStage({ controllers: true }, async (stage) => {
  await stage.serve('run --usage-interval=1s');
  await write('workload-commands', await observeWorkloadCommands(stage), 3);
  await write('moments', shareObjects(await captureMoments(stage)), 4);
});
await onStage({}, async (stage) => {
  await write('commands', await commandsFrom('csi-expander'), 3);
  await write('manifests', { paths: manifestPaths(root), kustomizations: await kustomizations(stage.lab) }, 3);
  await write('crds', describeCrds(root), 3);
  await write('names', publicNames(root), 1);
  await write('behavior', await observe(stage), 4);
  await write('situations', shareObjects(await captureSituations(stage)), 4);
  await write('secrets', await captureSecrets(stage), 3);
  await write('rotation', await captureRotation(stage), 4);
});
