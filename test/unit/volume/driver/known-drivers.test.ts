import { readdirSync, readFileSync } from 'node:fs';
import test from 'ava';
import { modeOf } from '../../../../lib/volume/mode.ts';
import { policyOf } from '../../../../lib/volume/policy.ts';
import { packageFile } from '../../../../lib/util/package.ts';
import { KNOWN_DRIVERS, pluginFor } from '../../../../lib/volume/driver/known-drivers.ts';
import { facts, STORED } from '../../../support/facts.ts';

const read = (file: string) => readFileSync(packageFile(file), 'utf8');

test('docs/drivers.md has exactly the rows of the table', (t) => {
  const rows = read('docs/drivers.md').match(/^\| \[.*/gm);
  const cells = rows.map((row) =>
    row
      .split('|')
      .slice(1, -1)
      .map((cell) => cell.trim()),
  );
  const expected = Object.entries(KNOWN_DRIVERS).map(([name, { title, aliases = [], sources, expansion }]) => {
    const { mode, exceptions, ...others } = expansion;
    const fields = Object.entries(others).map(([field, value]) => `\`${field}: ${value}\``);
    return [
      `[${title}](https://github.com/${sources[0].replace(':', '/blob/HEAD/')})`,
      [name, ...aliases].map((each) => `\`${each}\``).join(', '),
      `${mode}${exceptions ? ', with exceptions' : ''}`,
      fields.join(', '),
    ];
  });
  t.deepEqual(cells, expected);
});

test('only what makes or prints a plugin reads the table', (t) => {
  const files = ['lib', 'functions'].flatMap((folder) =>
    readdirSync(packageFile(folder), { recursive: true, encoding: 'utf8' }).map((file) => `${folder}/${file}`),
  );
  const readers = files.filter((file) => file.endsWith('.ts') && read(file).includes('known-drivers.ts'));
  t.true(readers.length > 0);
  t.deepEqual(
    readers.filter((file) => !/^lib\/(health\/adoption|cli\/check|cli\/bridge)/.test(file)),
    [],
  );
});

test('an unknown name has no plugin, and changing a plugin leaves the table alone', (t) => {
  t.deepEqual(['csi.example.com', 'constructor'].map(pluginFor), [undefined, undefined]);
  pluginFor('csi.civo.com').spec.expansion.mode = 'Online';
  t.is(pluginFor('csi.civo.com').spec.expansion.mode, 'Offline');
});

for (const [name, original] of Object.entries({
  'ebs.csi.eks.amazonaws.com': 'ebs.csi.aws.com',
  'rook-ceph.rbd.csi.ceph.com': 'rbd.csi.ceph.com',
  'openshift-storage.rbd.csi.ceph.com': 'rbd.csi.ceph.com',
})) {
  test(`${name} gets the settings of ${original}, under its own name`, (t) => {
    t.deepEqual(pluginFor(name), { ...pluginFor(original), metadata: { name } });
  });
}

test('a name that only resembles a known one has no plugin', (t) => {
  for (const name of ['notrbd.csi.ceph.com', 'rook-ceph.cephfs.csi.ceph.com', 'my.ebs.csi.eks.amazonaws.com'])
    t.is(pluginFor(name), undefined, name);
});

function modeFor(plugin, { parameters, attributes, annotations, ...world }, gibibytes: bigint) {
  const { claim, volume } = facts(world);
  const storageClass = { metadata: { name: 'fast', annotations }, parameters };
  const policy = policyOf(plugin, storageClass, claim, { spec: { csi: { volumeAttributes: attributes } } });
  return modeOf({ claim, volume, policy }, gibibytes << 30n, 'Online').kind;
}

const V2 = { skuName: 'PremiumV2_LRS' };

for (const [disk, small, large] of [
  [{}, 'Online', 'Offline'],
  [{ parameters: { skuName: 'Premium_LRS', maxShares: '1' } }, 'Online', 'Offline'],
  [{ parameters: V2 }, 'Online', 'Online'],
  [{ attributes: { storageaccounttype: 'ultrassd_lrs' } }, 'Online', 'Online'],
  [{ parameters: V2, attributes: { skuname: 'Premium_LRS' } }, 'Online', 'Offline'],
  [{ parameters: { ...V2, MAXSHARES: '2' } }, 'Offline', 'Offline'],
  [{ parameters: V2, annotations: { 'csi-expander.dev/offline-when-crossing': '4Ti' } }, 'Online', 'Offline'],
  [{ parameters: { maxShares: '2' }, annotations: { 'csi-expander.dev/mode': 'Online' } }, 'Online', 'Online'],
] as const) {
  test(`an Azure disk with ${JSON.stringify(disk)} is ${small} up to 4Ti, and ${large} past it`, (t) => {
    const modes = [4096n, 4097n].map((size) => modeFor(pluginFor('disk.csi.azure.com'), disk, size));
    t.deepEqual(modes, [small, large]);
  });
}

for (const [mode, failedPrecondition, ofClass, expected] of [
  ['Auto', undefined, undefined, 'Offline'],
  ['Auto', 'Transient', undefined, 'Online'],
  ['Online', undefined, undefined, 'Online'],
  ['Online', 'InUse', undefined, 'Offline'],
  ['Online', 'InUse', 'Online', 'Online'],
  ['Online', 'Transient', 'Auto', 'Online'],
] as const) {
  test(`after a refusal in use: mode ${mode}, ${failedPrecondition}, class ${ofClass}: ${expected}`, (t) => {
    const world = { stored: [STORED.refusal], annotations: ofClass && { 'csi-expander.dev/mode': ofClass } };
    t.is(modeFor({ spec: { expansion: { mode, failedPrecondition } } }, world, 3n), expected);
  });
}
