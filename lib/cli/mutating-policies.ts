// The MutatingAdmissionPolicies, which let a manifest that was accepted once apply again without our webhooks.
import type { Cluster, Reader } from '../kube/cluster.ts';
import { ignoring, isNotFound } from '../kube/errors.ts';
import { resource, type Metadata, type Resource } from '../kube/objects.ts';

export const KEEPS_TEMPLATES = 'csi-expander-keeps-templates';
export const KEEPS_REQUESTS = 'csi-expander-keeps-requests';
/** Each binding has the name of its policy. */
export const MUTATING_POLICIES = [KEEPS_TEMPLATES, KEEPS_REQUESTS];

export interface MutatingPolicies {
  /** Undefined if the API server does not serve them. */
  apiVersion?: string;
  /** Those that exist with their bindings, and so are in effect. */
  bound: string[];
}

type Kind = Resource<{ metadata: Metadata; spec?: { policyName?: string } }>;

const API_VERSIONS = ['admissionregistration.k8s.io/v1', 'admissionregistration.k8s.io/v1beta1'];

function kindsOf(apiVersion: string): { policies: Kind; bindings: Kind } {
  return {
    policies: resource(apiVersion, 'MutatingAdmissionPolicy'),
    bindings: resource(apiVersion, 'MutatingAdmissionPolicyBinding'),
  };
}

export async function readMutatingPolicies(cluster: Reader): Promise<MutatingPolicies> {
  for (const apiVersion of API_VERSIONS) {
    const kinds = kindsOf(apiVersion);
    // Only a list tells a kind that is not served from an object that is missing.
    const policies = await cluster.list(kinds.policies).catch(ignoring(isNotFound));
    if (!policies) continue;
    const bindings = await cluster.list(kinds.bindings);
    const isBound = (name: string): boolean =>
      policies.some(({ metadata }) => metadata.name === name) &&
      bindings.some(({ metadata, spec }) => metadata.name === name && spec?.policyName === name);
    return { apiVersion, bound: MUTATING_POLICIES.filter(isBound) };
  }
  return { bound: [] };
}

export async function deleteMutatingPolicies(cluster: Cluster, apiVersion: string): Promise<void> {
  const { bindings, policies } = kindsOf(apiVersion);
  for (const kind of [bindings, policies])
    for (const name of MUTATING_POLICIES) await cluster.delete(kind, { name }).catch(ignoring(isNotFound));
}

export const DELETE_MUTATING_POLICIES = `kubectl delete mutatingadmissionpolicybindings,mutatingadmissionpolicies ${MUTATING_POLICIES.join(' ')} --ignore-not-found`;
