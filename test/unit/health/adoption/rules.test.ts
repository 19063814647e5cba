import test from 'ava';
import { adopted, correctionOf } from '../../../../lib/health/adoption/rules.ts';
import { guardOnlyPlugin } from '../../../../lib/volume/driver/known-drivers.ts';

const OLD = { mode: 'Online', sizeStep: '1Gi' };

/** As the API server stores what an earlier release made, after someone's edits. */
function stored({ expansion = {}, metadata = {}, spec = {} } = {}) {
  return {
    metadata: { ...adopted(guardOnlyPlugin('csi.test', OLD)).metadata, resourceVersion: '7', ...metadata },
    spec: { expansion: { whenInUse: 'Deny', timeout: '2m', maxHold: '10m', ...OLD, ...expansion }, ...spec },
  };
}

const managedBy = (manager, field, subresource?) => ({
  metadata: { managedFields: [{ manager, subresource, fieldsV1: { [`f:${field}`]: {} } }] },
});

const NEW = { mode: 'Offline', maxSize: '4Ti', timeout: '5m' };
const ALL = { ...NEW, sizeStep: null };

for (const [title, edits, wanted, changes] of [
  ['nothing is new', {}, OLD, undefined],
  ['an edit, and nothing is new', { expansion: { mode: 'Offline' } }, OLD, undefined],
  ['fields change, come and go', {}, NEW, ALL],
  ['fields that we never write are left', { expansion: { deferFor: ['flux'], maxHold: '1h' } }, NEW, ALL],
  [
    'edited fields stay',
    { expansion: { mode: 'AttachedOnly', sizeStep: '2Gi', timeout: '1m' } },
    NEW,
    { maxSize: '4Ti' },
  ],
  ['a field that was removed stays away', { expansion: { sizeStep: undefined } }, { ...OLD, sizeStep: '2Gi' }, {}],
  ['only we and our commands have written it', managedBy('csi-expander', 'spec'), NEW, ALL],
  ['another has written its status', managedBy('kubectl', 'status', 'status'), NEW, ALL],
  ['a manifest declares its spec', managedBy('kustomize-controller', 'spec'), NEW, undefined],
  ['a client-side apply has changed no value', managedBy('kubectl-client-side-apply', 'metadata'), NEW, undefined],
  ['the label has gone', { metadata: { labels: {} } }, NEW, undefined],
  ['the record has gone', { metadata: { annotations: {} } }, NEW, undefined],
  [
    'the record is damaged',
    { metadata: { annotations: { 'csi-expander.dev/adopted-fields': 'null' } } },
    NEW,
    undefined,
  ],
  ['it has been given a bridge', { spec: { pods: {} } }, NEW, undefined],
] as const) {
  test(`an adopted plugin: ${title}`, (t) => {
    const patch = correctionOf(stored(edits), guardOnlyPlugin('csi.test', wanted));
    t.deepEqual(patch?.spec.expansion, changes);
    if (patch)
      t.deepEqual(patch.metadata, {
        resourceVersion: '7',
        annotations: { 'csi-expander.dev/adopted-fields': JSON.stringify(wanted) },
      });
  });
}
