import test from 'ava';
import { BUILT_IN_OPERATORS } from '../../../../lib/volume/operator/operators.ts';
import {
  applicationLabels,
  isLeader,
  peersOf,
  summaryOfApplication,
} from '../../../../lib/volume/rollout/application.ts';
import { whyNotStopPod } from '../../../../lib/volume/rollout/checks.ts';
import { rolloutOf } from '../../../../lib/volume/rollout/rollout.ts';
import { trimWorkload } from '../../../../lib/volume/rollout/trim.ts';
import {
  claim,
  CONTAINER,
  DOWN,
  GROWN,
  NOW,
  OFFLINE,
  operation,
  pod,
  secondsFromNow,
  leaderHasWaited,
} from '../../../support/replicas.ts';
import { snapshotOf, volumeSize } from '../../../support/replicas.ts';
import { WISH } from '../../../support/sets.ts';

const INSTANCE = { 'app.kubernetes.io/instance': 'shop' };
const OWNED = { ownerReferences: [{ kind: 'Cluster', name: 'pg', uid: 'pg', controller: true }] };
const HELM = { annotations: { 'meta.helm.sh/release-name': 'shop' } };

/** The rollout of StatefulSet db, among these sets of one replica. */
function among(workloads, { volumeSizes = [], operations = [], status = leaderHasWaited(60) } = {}) {
  const objects = { sets: [], pods: [], claims: [], operations };
  for (const [name, { labels, metadata, image = 'db:1', ...own }] of Object.entries(workloads)) {
    const template = { metadata: { labels }, spec: { containers: [{ ...CONTAINER, image }] } };
    const spec = { replicas: 1, template, volumeClaimTemplates: own.templates ?? [{ metadata: { name: 'data' } }] };
    const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name, uid: name, controller: true }];
    objects.sets.push(
      trimWorkload(
        { metadata: { name, uid: name, ...metadata }, spec, status: own.status },
        applicationLabels(BUILT_IN_OPERATORS),
      ),
    );
    objects.pods.push(pod({ name: `${name}-0`, labels, metadata: { ownerReferences }, ...own.pod }));
    objects.claims.push(claim({ name: `data-${name}-0`, ...own.claim }));
  }
  const asked = volumeSize('db', { size: '2Gi' }, {}, status);
  const read = rolloutOf(asked, snapshotOf({ ...objects, volumeSizes: [asked, ...volumeSizes] }), NOW);
  read.replicas[0].expansion = OFFLINE;
  return read;
}

const both = (fields) => ({ db: fields, other: fields });
const inRelease = (db, other) => ({
  db: { ...db, labels: { ...INSTANCE, ...db.labels } },
  other: { ...other, labels: { ...INSTANCE, ...other.labels } },
});
const TAGGED = { claim: { metadata: { labels: { tag: 'x' } } } };
const BY_TAG = volumeSize('tagged', {
  target: { kind: 'PersistentVolumeClaim', selector: { matchLabels: { tag: 'x' } } },
});

/** The other workloads of db's application, and its peers. */
const APPLICATIONS = {
  'nothing ties them': [[both({})], [], []],
  'an instance': [[both({ labels: INSTANCE })], ['other'], ['other-0']],
  'two instances': [[{ db: { labels: INSTANCE }, other: { labels: { 'app.kubernetes.io/instance': 'b' } } }], [], []],
  'an owner': [[both({ metadata: OWNED })], ['other'], ['other-0']],
  'a Helm release': [[both({ metadata: HELM })], ['other'], ['other-0']],
  "an operator's label on the sets": [
    [both({ metadata: { labels: { 'cluster-name': 'pg' } } })],
    ['other'],
    ['other-0'],
  ],
  'a VolumeSize': [[both(TAGGED), { volumeSizes: [BY_TAG] }], ['other'], ['other-0']],
  'a third with a tie to each': [
    [{ db: { metadata: OWNED }, other: { metadata: HELM }, third: { metadata: { ...OWNED, ...HELM }, image: 'web' } }],
    ['other', 'third'],
    ['other-0'],
  ],
  'another version is a peer': [
    [inRelease({ image: 'host:5000/db:1' }, { image: 'host:5000/db@sha256:2' })],
    ['other'],
    ['other-0'],
  ],
  'another program is none': [[inRelease({}, { image: 'web:1' })], ['other'], []],
  'nor is one with another name': [
    [inRelease({ labels: { 'app.kubernetes.io/name': 'a' } }, { labels: { 'app.kubernetes.io/name': 'b' } })],
    ['other'],
    [],
  ],
  'a rollout group says who is': [
    [
      {
        ...inRelease({ labels: { 'rollout-group': 'g' } }, {}),
        zone: { labels: { 'rollout-group': 'g' }, image: 'new' },
      },
    ],
    ['other', 'zone'],
    ['zone-0'],
  ],
};

for (const [title, [world, others, peers]] of Object.entries(APPLICATIONS)) {
  test(`an application: ${title}`, (t) => {
    const read = among(...world);
    t.deepEqual(summaryOfApplication(read), {
      workloads: ['db', ...others].map((name) => `statefulset/${name as string}`),
      leader: '<none>',
    });
    t.deepEqual(
      peersOf(read.replicas[0], read).map(({ pod: { metadata } }) => metadata.name),
      peers,
    );
  });
}

test("a restart takes its own Lease, and the application's first", (t) => {
  const { leases } = among({ a: { labels: INSTANCE }, b: { labels: INSTANCE }, db: { labels: INSTANCE } });
  t.deepEqual(
    leases.map(({ name }) => name),
    ['csi-expander-turn-statefulset-a', 'csi-expander-turn-statefulset-db'],
  );
});

test("the restart of an operator's own pod takes every Lease of the application", (t) => {
  const pods = ['a', 'b', 'c'].map((name) => {
    const ownerReferences = [{ apiVersion: 'example.com/v1', kind: 'InstanceSet', name, uid: name, controller: true }];
    return pod({ name, labels: INSTANCE, metadata: { ownerReferences } });
  });
  const asked = volumeSize('a', { target: { kind: 'PersistentVolumeClaim', name: 'data-a' } });
  const { leases } = rolloutOf(asked, snapshotOf({ pods, claims: [claim({ name: 'data-a' })] }), NOW);
  t.deepEqual(
    leases.map(({ owner }) => owner.name),
    ['a', 'b', 'c'],
  );
});

const PRIMARY = { labels: { 'app.kubernetes.io/component': 'primary' } };
const arbiter = (readyReplicas) => ({
  labels: { 'app.kubernetes.io/component': 'arbiter' },
  templates: [],
  status: { readyReplicas },
});
const MARKING = {
  conditions: [{ type: 'Ready', status: 'False', reason: 'Marking', lastTransitionTime: secondsFromNow(0) }],
};
const EDITED = { metadata: { annotations: { [WISH]: '{"data":"2Gi"}' } } };
const ofOther = (fields) => ({
  operations: [
    operation({
      claims: ['data-other-0'],
      spec: { leases: [{ name: 'csi-expander-turn-statefulset-other' }] },
      ...fields,
    }),
  ],
});

/** Why pod db-0 must not stop. */
const CHECKS = {
  'its standby is down': [[inRelease({}, { pod: DOWN })], 'PeerDown'],
  'a web server is down': [[inRelease({}, { pod: DOWN, image: 'web' })]],
  'its standby is being updated': [[inRelease({}, { status: { updateRevision: 'two' } })], 'UpdateInProgress'],
  'a web server is restarting': [[inRelease({}, { image: 'web' }), ofOther()], 'AnotherTurn'],
  'that has made way for a rescue, and is not back': [
    [
      inRelease({}, { image: 'web', pod: DOWN }),
      ofOther({ phase: 'Succeeded', reason: 'MadeWay', growthTime: secondsFromNow(-299) }),
    ],
    'PeerDown',
  ],
  'it has had its time': [
    [
      inRelease({}, { image: 'web', pod: DOWN }),
      ofOther({ phase: 'Succeeded', reason: 'MadeWay', growthTime: secondsFromNow(-300) }),
    ],
  ],
  'another application is': [[both({}), ofOther()]],
  "the web server's growth has failed": [
    [inRelease({}, { image: 'web', claim: { request: '2Gi' } }), ofOther({ phase: 'Failed', reason: 'GrowthFailed' })],
    'GrowthFailed',
  ],
  'its standby has been edited': [[inRelease(PRIMARY, EDITED)], 'LeaderLast'],
  'its standby has grown': [[inRelease(PRIMARY, { ...EDITED, claim: GROWN })]],
  "its standby's growth is deferred": [[inRelease(PRIMARY, { claim: { request: '2Gi' } })]],
  "its standby's edit may be on its way": [[inRelease(PRIMARY, {}), { status: {} }], 'LeaderLast'],
  'that is not waited for again before the eviction': [[inRelease(PRIMARY, {}), { status: MARKING }]],
  'its arbiter is down': [[inRelease({}, arbiter(0))], 'PeerDown'],
  'its arbiter is up': [[inRelease({}, arbiter(1))]],
  'it has no standby': [[{ db: PRIMARY }, { status: {} }]],
};

for (const [title, [world, reason]] of Object.entries(CHECKS)) {
  test(`a check: ${title}`, (t) => {
    const read = among(world[0], world[1]);
    const [replica] = read.replicas;
    t.is(whyNotStopPod({ replica, pod: replica.pods[0] }, read)?.reason, reason);
  });
}

test('the leaders of operators are known by their labels', (t) => {
  const leads = (label) =>
    isLeader(pod({ labels: Object.fromEntries([label.split('=')]) }), { snapshot: snapshotOf({}) });
  const leaders = [
    'postgres-operator.crunchydata.com/role=primary',
    'mysql.percona.com/primary=true',
    'k8s.mariadb.com/role=primary',
    'redisfailovers-role=master',
    'isMaster=true',
    'isPrimary=true',
    'kubeblocks.io/role=leader',
    'app.kubernetes.io/component=master',
  ];
  t.deepEqual([...leaders, 'kubeblocks.io/role=secondary', 'isMaster=false', 'role=replica'].filter(leads), leaders);
});
