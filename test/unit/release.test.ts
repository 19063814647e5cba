import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { load } from 'js-yaml';
import { runProgram, succeeded } from '../../lab/program.ts';
import { packageFile, packageVersion } from '../../lib/util/package.ts';
import { newFolder } from '../support/lab.ts';

const TAG = `v${packageVersion()}`;
const VARIABLES = {
  IMAGE_REPOSITORY: 'registry.example.com/team/csi-expander',
  CHART_REPOSITORY: 'registry.example.com/team/charts',
};
const check = (tag, env = {}) =>
  runProgram(packageFile('scripts/release.sh'), ['check', tag], { env: { ...VARIABLES, ...env } });

test("the package's own version can be released", async (t) => t.like(await check(TAG), { code: 0, stderr: '' }));

const REFUSALS = {
  'another version': ['v99.0.0', {}, /the tag is v99.0.0, but package.json has/],
  'a tag that is no version': ['v1', {}, /is not like v1.2.3/],
  'no registry': [TAG, { IMAGE_REPOSITORY: '' }, /IMAGE_REPOSITORY is not set/],
  'a repository without a host': [TAG, { IMAGE_REPOSITORY: 'team/csi-expander' }, /give HOST\//],
  "a chart under the image's name": [TAG, { CHART_REPOSITORY: 'registry.example.com/team' }, /overwrite the image/],
};
for (const [title, [tag, env, message]] of Object.entries(REFUSALS)) {
  test(`a release is refused for ${title}`, async (t) => {
    const { code, stderr } = await check(tag, env);
    t.is(code, 1);
    t.regex(stderr, message);
  });
}

test("krew's manifest has each archive, with its platform, address, checksum and program", async (t) => {
  const [folder, homepage] = [newFolder(t), 'https://example.com/team/csi-expander'];
  const krew = () => runProgram(packageFile('scripts/release.sh'), ['krew', homepage, folder]);
  t.regex((await krew()).stderr, /has no kubectl-expand-OS-ARCH/);

  const platforms = [
    ['linux', 'arm64', 'kubectl-expand'],
    ['windows', 'amd64', 'kubectl-expand.exe'],
  ].map(([os, arch, bin]) => {
    const name = `kubectl-expand-${os}-${arch}.tar.gz`;
    writeFileSync(join(folder, name), os);
    const sha256 = createHash('sha256').update(os).digest('hex');
    return {
      selector: { matchLabels: { os, arch } },
      uri: `${homepage}/releases/download/${TAG}/${name}`,
      sha256,
      bin,
    };
  });
  const { metadata, spec } = load(succeeded(await krew()));
  t.deepEqual([metadata.name, spec.version, spec.platforms], ['expand', TAG, platforms]);
});
