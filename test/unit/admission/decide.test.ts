import test from 'ava';
import { decideGrowth } from '../../../lib/admission/decide.ts';
import { facts, FREE, IN_USE, NOW } from '../../support/facts.ts';

const advertises = (expansionMode) => ({ plugin: { status: { expansionMode } } });
const UNREADABLE = { unreadable: { reason: 'StorageClassMissing', message: 'Create the class again.' } };
const DOOMED = { ...IN_USE, losses: [{ pod: 'db-0', claim: 'wal', cause: 'Deleted' }] };
const OWNED = { ...IN_USE, pods: [{ ...IN_USE.pods[0], owner: { kind: 'Deployment', name: 'db', group: 'apps' } }] };
const ATTACHED = { kind: 'Attachments', attachments: [{ name: 'va', node: 'a' }] };
const DEFERRED = /^Growth of shop\/data to 3Gi is deferred until the volume is free, and cannot be cancelled/;

// Each row lists all that the user is told: the denial, and then every warning.
for (const [title, { use, ...world }, kind, ...told] of [
  ['an online driver', advertises('Online'), 'admitted'],
  ['a driver that must have the volume attached', { policy: { mode: 'AttachedOnly' } }, 'admitted'],
  ['a request within the capacity', { volume: 3n }, 'admitted'],
  ['a driver that has not been heard', advertises(undefined), 'unsure', /has not answered a probe/],
  ['an offline driver', {}, 'look'],
  ['offline and free', { use: FREE }, 'admitted'],
  ['offline and in use', { use: IN_USE }, 'denied', /^claim shop\/data cannot grow from 1Gi to 3Gi.*pod db-0.*=Defer/],
  ['a pod with no owner is not offered Restart', { use: IN_USE }, 'denied', /request wait\. Stop the pod/],
  ['a pod with an owner is', { use: OWNED }, 'denied', /=Restart, in a namespace labelled .* restarts the pod for you/],
  ['offline and attached', { use: ATTACHED }, 'denied', /Retry when the volume has detached.*volumeattachment va$/],
  ['a pod that keeps a deleted claim', { use: DOOMED }, 'denied', /on node a. Do not stop pod db-0/],
  ['Defer', { use: IN_USE, policy: { whenInUse: 'Defer' } }, 'deferred', DEFERRED, /kubectl delete pod/],
  ['Defer, and a deleted claim', { use: DOOMED, policy: { whenInUse: 'Defer' } }, 'deferred', DEFERRED, /^Do not stop/],
  [
    "the requester's group is in deferFor",
    { use: IN_USE, policy: { deferFor: ['gitops'] } },
    'deferred',
    DEFERRED,
    /Stop/,
  ],
  ["another's is", { use: IN_USE, policy: { deferFor: ['operator'] } }, 'denied', /cannot grow/],
  ['a class that has gone, in use', { use: IN_USE, policy: UNREADABLE }, 'denied', /cannot be read.*Create the class/],
  ['a class that has gone, free', { use: FREE, policy: UNREADABLE }, 'admitted', /^Create the class again/],
  ['a size between two steps', { policy: { mode: 'Online', sizeStep: 2n ** 31n } }, 'denied', /to 3Gi.*Use 4Gi\.$/],
  [
    'a size above the maximum, deferred',
    { policy: { whenInUse: 'Defer', maxSize: 2n ** 31n } },
    'denied',
    /Use 2Gi\.$/,
  ],
  ['such a size, within the capacity', { volume: 3n, policy: { maxSize: 2n ** 31n } }, 'admitted'],
  ['an ignored annotation', { use: FREE, policy: { warnings: ['it is ignored'] } }, 'admitted', /^it is ignored$/],
] as const) {
  test(`a raised request: ${title}`, (t) => {
    const stored = facts({ request: '1Gi' }).claim;
    const verdict = decideGrowth({ managed: facts(world), requester: ['flux', 'gitops'], stored, use, now: NOW });
    const said = [verdict.denial, ...(verdict.warnings ?? [])].filter(Boolean);
    t.deepEqual([verdict.kind, said.length], [kind, told.length], said.join('\n'));
    told.forEach((pattern, index) => t.regex(said[index], pattern));
  });
}
