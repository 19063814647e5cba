import test from 'ava';
import { howToFree } from '../../../lib/volume/advice.ts';
import { lossesOf } from '../../../lib/volume/loss.ts';
import { at, facts, NOW, POD, STORED } from '../../support/facts.ts';

const SET = { kind: 'StatefulSet', name: 'db', group: 'apps' };
const STRIMZI = { kind: 'StrimziPodSet', name: 'kafka', group: 'core.strimzi.io' };
const TEMPLATED = { name: 'data-db-0', claims: ['data-db-0'], owner: SET };
const BY_CLAIM = /kubectl expand resize pvc\/data 3Gi -n shop$/;

for (const [title, { name = 'data', claim, losses = [], failures, ...pod }, advice] of [
  ['a bare pod', {}, /kubectl delete pod db-0 -n shop$/],
  ["a StatefulSet's template", TEMPLATED, /kubectl expand resize statefulset\/db 3Gi -n shop$/],
  ['one of two templates', { ...TEMPLATED, claims: ['wal-db-0', 'data-db-0'] }, /db 3Gi -n shop --template data$/],
  ['a StatefulSet with no template', { owner: SET }, BY_CLAIM],
  ["Kruise's StatefulSet", { ...TEMPLATED, owner: { ...SET, group: 'apps.kruise.io' } }, /resize pvc\/data-db-0 3Gi/],
  [
    'a hostile name',
    { ...TEMPLATED, owner: { ...SET, name: "db'; rm -rf ~" } },
    /'statefulset\/db'\\''; rm -rf ~' 3Gi/,
  ],
  ['a Deployment', { owner: { kind: 'Deployment', name: 'web' } }, BY_CLAIM],
  ['a Job', { owner: { kind: 'Job', name: 'backup' } }, /^Wait for the Job/],
  [
    'Strimzi, once raised',
    { owner: STRIMZI },
    /kubectl annotate pod db-0 strimzi.io\/manual-rolling-update=true -n shop$/,
  ],
  ['Strimzi, when denied', { owner: STRIMZI, claim: { request: '1Gi' } }, BY_CLAIM],
  ['CloudNativePG', { owner: { kind: 'Cluster', name: 'db', group: 'postgresql.cnpg.io' } }, BY_CLAIM],
  [
    'a hot-plugged disk',
    { owner: { kind: 'Pod', name: 'virt-launcher-vm-x', group: '' } },
    /Have KubeVirt restart what runs in Pod virt-launcher-vm-x/,
  ],
  ["another operator's Cluster", { owner: { kind: 'Cluster', name: 'db', group: 'example.com' } }, BY_CLAIM],
  [
    'KubeVirt',
    { owner: { kind: 'VirtualMachineInstance', name: 'vm', group: 'kubevirt.io' } },
    /virtctl restart vm -n shop$/,
  ],
  ['a spent hold', { owner: STRIMZI, claim: { stored: [STORED.spent] } }, /^An earlier hold ended[^.]*\. To retry/],
  [
    'a hold that a failure has spent',
    { owner: SET, claim: { stored: [STORED.spent, STORED.backoff] } },
    /wait for it\. m\. To retry: kubectl expand resize pvc\/data 3Gi -n shop$/,
  ],
  [
    'one that another resizer has spent, and told of only in an event',
    {
      owner: SET,
      claim: { stored: [STORED.spent], conditions: [{ type: 'Resizing' }] },
      failures: [{ meaning: 'Other', message: 'no quota', last: NOW }],
    },
    /own resizer has failed: no quota\. To retry/,
  ],
  ['an ephemeral volume', { owner: SET, claims: [] }, /raise the size in the pod's template/],
  ['a pod that is ending', { terminatingAt: NOW }, /^The pod is terminating.*describe node a$/],
  ['a pod on a dead node', { terminatingAt: NOW - 60_000 }, /long past its grace period, and may never end.*node a$/],
  [
    'a deleted claim',
    { owner: SET, losses: [{ pod: 'db-0', claim: 'wal', cause: 'Deleted' }] },
    /^Do not stop pod db-0(?!.*kubectl)/,
  ],
] as const) {
  test(`the advice for ${title}`, (t) => {
    const use = { kind: 'Pods', pods: [{ ...POD, ...pod }], losses };
    t.regex(
      howToFree({ use, claim: facts({ ...claim, metadata: { name } }).claim, size: '3Gi', now: NOW, failures }),
      advice,
    );
  });
}

test('a pod takes along the claims that are deleted or its own, but its ephemeral ones are meant to go', (t) => {
  const owned = (uid) => ({ ownerReferences: [{ uid }] });
  const claims = Object.entries({
    plain: {},
    deleted: { deletionTimestamp: at(0) },
    own: owned('u'),
    ofTheSet: owned('set'),
    ephemeral: owned('u'),
  }).map(([name, metadata]) => ({ metadata: { name, ...metadata } }));
  t.deepEqual(lossesOf({ uid: 'u', claims: ['plain', 'deleted', 'own', 'ofTheSet'] }, claims), [
    { claim: 'deleted', cause: 'Deleted' },
    { claim: 'own', cause: 'OwnedByPod' },
  ]);
});
