import test from 'ava';
import { asGrownClaim } from '../../../lib/cli/grown-claims.ts';
import { claimOf, statefulSet } from '../../support/sets.ts';

const GROWN = { 'csi-expander.dev/grown-by': 'any' };
const FILES = { namespace: 'shop', name: 'files', request: '2Gi' };
const AT_RISK = { ...FILES, mayBeDeleted: true };

function appliedBy(manager, annotations?) {
  const claim = claimOf('files', '2Gi', { ...GROWN, ...annotations });
  return { ...claim, metadata: { ...claim.metadata, managedFields: [{ manager }] } };
}

const editedBy = (manager, declarative = true) => ({
  'csi-expander.dev/wanted-size': '2Gi',
  'csi-expander.dev/edit': JSON.stringify({ declarative, manager, size: '2Gi' }),
});
const applied = (storage) => ({
  'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify({
    spec: { resources: { requests: { storage } } },
  }),
});

for (const [title, claim, expected] of [
  ['one that a VolumeSize grew', claimOf('files', '2Gi', GROWN), FILES],
  ["not a template's, even of a scaled-down replica", claimOf('data-db-7', '2Gi', GROWN), undefined],
  ['Helm deletes none', appliedBy('helm'), FILES],
  ['Flux may delete one', appliedBy('kustomize-controller'), AT_RISK],
  ['but not one that grew by its edit', appliedBy('kustomize-controller', editedBy('kustomize-controller')), FILES],
  ["it may after a person's patch", appliedBy('kustomize-controller', editedBy('kubectl-patch', false)), AT_RISK],
  ["and after a person's apply", appliedBy('kustomize-controller', editedBy('kubectl')), AT_RISK],
  ['Argo CD may delete one with the old size', appliedBy('argocd-controller', applied('1Gi')), AT_RISK],
  ['but not one with the new size', appliedBy('argocd-controller', applied('2Gi')), FILES],
] as const)
  test(`claims whose manifests may lag: ${title}`, (t) =>
    void t.deepEqual(asGrownClaim(claim, [statefulSet()]), expected));
