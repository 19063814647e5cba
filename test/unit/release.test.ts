import test from 'ava';
import { runProgram } from '../../lab/program.ts';
import { packageFile, packageVersion } from '../../lib/util/package.ts';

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
