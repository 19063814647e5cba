import test from 'ava';
import { judgeVersions } from '../../../../lib/cli/check/versions.ts';

const crd = (properties) => ({
  metadata: { name: 'things' },
  spec: { versions: [{ schema: { openAPIV3Schema: { properties: { spec: { properties } } } } }] },
});
const shipped = crd({ mode: { enum: ['A', 'B'] }, list: { items: { properties: { name: {} } } } });
const installed = (properties) => ({ crds: [{ shipped, installed: properties && crd(properties) }] });
const functions = (webhook, ...images) => ({
  install: { webhook, workloads: images.map((image, at) => ({ name: `f${at}`, image })) },
});
const bridge = (bridgeVersion, { images = [], name = 'csi-0' } = {}) => {
  const status = { instances: [{ name, bridgeVersion }] };
  return { bridges: [{ plugin: { metadata: { name: 'csi.test' }, status }, images }] };
};
const CURRENT = { version: '2.0.0' };

for (const [title, versions, expected] of [
  ['all agree', bridge('2.0.0', { images: ['mirror:5000/x:2.0.0@sha256:1'] }), /^ok .*2\.0\.0/],
  ['newer functions', functions({ version: '3.0.0' }), /^warning This command is 2.0.0, and the functions are 3.0.0/],
  ['one function was left behind', functions(CURRENT, 'x:2.0.0', 'x:1.0.0'), /^warning .*f1 has x:1.0.0/],
  ['digests that differ', functions(CURRENT, 'x@sha256:1', 'x@sha256:2'), /^warning .*different images/],
  ['a missing CRD', installed(undefined), /^warning CRD things is not installed/],
  ['an older CRD', installed({ mode: { enum: ['A'] }, list: {} }), /^warning .*lacks .spec.mode=B, .spec.list.name\./],
  ['a newer CRD', { crds: [{ shipped: crd({}), installed: shipped }] }, /^warning .*newer.* and 2 more/],
  ['an older bridge', bridge('1.0.0'), /^warning Its bridge at csi-0 is 1.0.0.*bridge upgrade csi.test$/],
  ['a bridge with another image', bridge('2.0.0', { images: ['x:old'] }), /^warning Its bridge runs x:old/],
  ["a driver's own socket", bridge(undefined, { name: 'unix:///csi.sock' }), /^ok/],
] as const) {
  test(title, (t) => {
    const same = { ...CURRENT, ...functions(CURRENT, 'x:2.0.0'), crds: [{ shipped, installed: shipped }], bridges: [] };
    const [{ result, message }, ...others] = judgeVersions({ ...same, ...versions });
    t.regex(`${result} ${message}`, expected);
    t.deepEqual(others, []);
  });
}
