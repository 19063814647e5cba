import assert from 'node:assert/strict';
import test from 'ava';
import fc from 'fast-check';
import { Observer } from '../../../lib/volume/observer.ts';
import { ClaimRouter } from '../../../lib/expansion/router.ts';
import { HttpError } from '../../../lib/http/body.ts';
import { pathOf } from '../../../lib/kube/cluster.ts';
import { CLAIMS } from '../../../lib/kube/objects.ts';
import { deliveryOf } from '../../../lib/runtime/cloud-events.ts';
import { SETTINGS } from '../../support/properties.ts';

const EVENT = { specversion: '1.0', id: '1', source: 's', type: 'dev.knative.apiserver.ref.update' };

test('an event names its object in its attributes, or else in its data', (t) => {
  const identity = { kind: 'Pod', name: 'a', namespace: 'b' };
  const change = { kind: 'Pod', ref: { name: 'a', namespace: 'b' }, deleted: false, object: undefined, urgent: false };
  t.deepEqual(deliveryOf({ ...EVENT, ...identity, data: { name: 'other' } }), change);
  t.deepEqual(deliveryOf({ ...EVENT, data: identity }), change);
  t.deepEqual(deliveryOf({ ...EVENT, data: { kind: 'Pod', metadata: identity } }), change);
  t.deepEqual(deliveryOf({ ...EVENT, type: 'com.example.other' }), undefined);
  t.deepEqual(deliveryOf({ ...EVENT, ...identity, type: 'dev.csi-expander.reconcile', urgent: 'true' }), {
    ...change,
    urgent: true,
  });
});

test('a malformed event is refused with its fault', (t) => {
  const rows: [unknown, RegExp][] = [
    [undefined, /event must be object/],
    [{ ...EVENT, id: undefined }, /property 'id'/],
    [{ ...EVENT, specversion: '0.3' }, /specversion/],
    [{ ...EVENT, kind: 'Pod' }, /property 'name'/],
    [{ ...EVENT, kind: 'Pod', name: '../secrets' }, /name must match/],
    [{ ...EVENT, kind: 'Pod', name: 'a', data: 'text' }, /data must be object/],
  ];
  for (const [event, message] of rows)
    t.is(t.throws(() => deliveryOf(event), { instanceOf: HttpError, message }).status, 400);
});

test('any event is refused with a 400, or points at plain names', async (t) => {
  const mostly = <T>(usual: fc.Arbitrary<T>) =>
    fc.oneof({ weight: 12, arbitrary: usual }, { weight: 1, arbitrary: fc.jsonValue() });
  const name = mostly(
    fc.oneof(
      fc.constant('a'),
      fc.constant('b.c'),
      fc.string({ unit: fc.constantFrom('a', '.', '..', '/', '%2f', '?', '\n', '-') }),
    ),
  );
  const sizes = mostly(fc.record({ storage: mostly(fc.constantFrom('1Gi', '2Gi', '1e999999999')) }));
  const message = mostly(fc.oneof(fc.json(), fc.constant('{"token":"t","expires":"2999"}')));
  const condition = fc.record({
    type: fc.constantFrom('csi-expander.dev/Lock', 'csi-expander.dev/ModifyRetry'),
    message,
  });
  const data = fc.record({
    metadata: mostly(fc.record({ name, namespace: name })),
    spec: mostly(
      fc.record({
        volumeName: name,
        resources: fc.record({ requests: sizes }),
        source: mostly(fc.record({ persistentVolumeName: name })),
      }),
    ),
    status: mostly(
      fc.record({
        phase: fc.constant('Bound'),
        capacity: sizes,
        conditions: mostly(fc.array(condition, { maxLength: 2 })),
      }),
    ),
  });
  const kind = mostly(fc.constantFrom('PersistentVolumeClaim', 'Pod', 'VolumeAttachment', 'constructor'));
  const type = mostly(fc.constantFrom('dev.knative.apiserver.resource.update', 'dev.knative.apiserver.ref.delete'));
  const paths: string[] = [];
  const get = async (resource, ref) => void paths.push(pathOf(resource, ref));
  const cluster = { get, async *each() {} };
  const router = new ClaimRouter({ cluster, clock: { now: () => 0 }, observer: new Observer(cluster) });
  const events = fc.record(
    { type, kind, name, namespace: name, data: mostly(data) },
    { requiredKeys: ['type', 'kind', 'data'] },
  );
  const property = fc.asyncProperty(events, async (event) => {
    try {
      const change = deliveryOf({ ...EVENT, ...event });
      for (const key of change ? await router.keysFor(change) : []) await get(CLAIMS, key);
    } catch (error) {
      assert.ok(error instanceof HttpError && error.status === 400, error as Error);
    }
  });
  await fc.assert(property, SETTINGS);
  t.deepEqual(
    paths.filter((path) => !/^[\w./]+?(\/namespaces\/\w[\w.-]*)?\/[a-z]+\/\w[\w.-]*$/.test(path)),
    [],
  );
  t.deepEqual([...new Set(paths.map((path) => String(path.split('/').at(-2))))].sort(), [
    'persistentvolumeclaims',
    'persistentvolumes',
    'pods',
    'volumeattachments',
  ]);
});
