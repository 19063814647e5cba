// Records a release for test/cluster/compatibility.test.ts, by running it on a real API server:
//   npx tsx test/compatibility/record.ts BUILT_CHECKOUT
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { dump } from 'js-yaml';
import { format, resolveConfig } from 'prettier';
import { LabCluster } from '../../lab/cluster.ts';
import { observe } from './behavior.ts';
import { captureSecrets } from './certificates.ts';
import { RECORDS } from './records.ts';
import { Stage } from './stage.ts';
import { captureSituations } from './stored.ts';
import { build, describeCommand, describeCrds, manifestPaths, publicNames } from './surface.ts';

const INSTALLS = [['manifests', 'manifests/standalone'], ['manifests', 'manifests/guard-only'], ['knative']];

if (!process.argv[2]) throw new Error('name a checkout of the release, in which "npm ci" has run');
const root = resolve(process.argv[2]);
const { version } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));

/** Whatever is deeper than `flowLevel` goes on one line, if it fits. */
async function write(part: string, content: unknown, flowLevel: number) {
  const filepath = join(RECORDS, `v${version}`, `${part}.yaml`);
  const yaml = dump(content, { flowLevel, lineWidth: -1, noRefs: true, skipInvalid: true });
  const text = `# Written by record.ts from release ${version}. Do not edit it.\n${yaml}`;
  mkdirSync(dirname(filepath), { recursive: true });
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

const lab = await new LabCluster().start({ manifests: [] });
try {
  const stage = new Stage(lab, root);
  await stage.install();
  await write('commands', await commandsFrom('csi-expander'), 3);
  await write('manifests', { paths: manifestPaths(root), kustomizations: await kustomizations(lab) }, 3);
  await write('crds', describeCrds(root), 3);
  await write('names', publicNames(root), 1);
  await write('behavior', await observe(stage), 4);
  await write('situations', await captureSituations(stage), 4);
  await write('secrets', await captureSecrets(stage), 3);
} finally {
  await lab.stop();
}
