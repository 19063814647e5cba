import test from 'ava';
import { slimClaim } from '../../../lib/volume/indexes.ts';
import { classNameOf, policyOf } from '../../../lib/volume/policy.ts';
import { facts } from '../../support/facts.ts';

const TI = 1024n ** 4n;
const PLUGIN = { spec: { expansion: { mode: 'Auto', whenInUse: 'Defer' } } };
const annotated = (annotations) => ({
  metadata: {
    name: 'fast',
    annotations: Object.fromEntries(
      Object.entries(annotations).map(([key, value]) => [`csi-expander.dev/${key}`, value]),
    ),
  },
});
const crossing = (size) => ({ 'offline-when-crossing': size });
const UNREADABLE = { unreadable: { reason: 'InvalidStorageClass' } };

for (const [ofClass, expected, ofClaim = {}] of [
  [{}, { mode: 'Auto', whenInUse: 'Defer' }],
  [{ mode: 'offline' }, { mode: 'Offline' }],
  [{ mode: ' Offline\n' }, { mode: 'Offline' }],
  [{ Mode: 'attached-only' }, { mode: 'AttachedOnly' }],
  [{ mode: 'Offline', Mode: 'OFFLINE' }, { mode: 'Offline' }],
  [{ mode: 'Offline', Mode: 'Online' }, UNREADABLE],
  [{ mode: 'cold' }, UNREADABLE],
  [{ mode: '' }, UNREADABLE],
  [{ mod: 'Offline' }, UNREADABLE],
  [crossing('4TiB'), { offlineWhenCrossing: 4n * TI }],
  [{ offlineWhenCrossing: '4 ti' }, { offlineWhenCrossing: 4n * TI }],
  [crossing('500G'), { offlineWhenCrossing: 500_000_000_000n }],
  [crossing('4'), UNREADABLE],
  [crossing('4m'), UNREADABLE],
  [crossing('4,5Ti'), UNREADABLE],
  [{ 'when-in-use': 'deny' }, { whenInUse: 'Deny' }],
  [{ 'when-in-use': 'Deny' }, { whenInUse: 'Defer' }, { 'when-in-use': 'defer' }],
  [{}, { whenInUse: 'Deny', warned: true }, { 'when-in-use': 'later' }],
  [{ mode: 'Offline' }, { mode: 'Offline', warned: true }, { mode: 'Online' }],
]) {
  test(`class ${JSON.stringify(ofClass)}, claim ${JSON.stringify(ofClaim)}`, (t) => {
    const policy = policyOf(PLUGIN, annotated(ofClass), annotated(ofClaim));
    t.like(
      { ...policy, warned: policy.warnings.length > 0 },
      { unreadable: undefined, warned: 'unreadable' in expected, ...expected },
    );
  });
}

test('a class that does not exist cannot be read, and having none is no fault', (t) => {
  t.is(policyOf(PLUGIN, 'gone', annotated({})).unreadable.reason, 'StorageClassMissing');
  t.is(policyOf(PLUGIN, undefined, annotated({})).unreadable, undefined);
});

test('the beta annotation names the class before the field does, also in a slim claim', (t) => {
  const named = (annotations) => facts({ metadata: { annotations }, spec: { storageClassName: 'field' } }).claim;
  t.is(classNameOf(named({})), 'field');
  t.is(classNameOf(slimClaim(named({ 'volume.beta.kubernetes.io/storage-class': 'beta' }))), 'beta');
  t.is(classNameOf(named({ 'volume.beta.kubernetes.io/storage-class': '' })), undefined);
});

test('whatever a tenant puts on a claim, little of it is kept', (t) => {
  const big = 'x'.repeat(250_000);
  const annotations = Object.fromEntries(Array.from({ length: 100 }, (_, at) => [`csi-expander.dev/${at}`, big]));
  const metadata = {
    annotations: { big, ...annotations },
    labels: { big },
    ownerReferences: [{ kind: 'Pod', name: big, uid: big }],
  };
  t.true(JSON.stringify(slimClaim(facts({ metadata, spec: { selector: big } }).claim)).length < 10_000);
});
