// Where a StatefulSet's stored template, its wanted size and its claims disagree.
import { GROWN_BY_ANNOTATION } from '../../api/names.ts';
import { readClaims } from '../../volume/observer.ts';
import { isBound, sizesOf } from '../../volume/progress.ts';
import { controllerOf, isScaledTo, ordinalOf, templateOf, templatesOf } from '../../volume/stateful-set.ts';
import { EDITS_ENABLED, wantedSizesOf } from '../../volume/wanted-size.ts';
import type { Reader } from '../../kube/cluster.ts';
import { NAMESPACES, STATEFUL_SETS, type Claim, type NamespacedRef, type StatefulSet } from '../../kube/objects.ts';
import { command, firstFew, printable } from '../../util/text.ts';
import { formatBytes } from '../../util/quantity.ts';

export interface TemplateSizes {
  template: string;
  stored: bigint;
  /** From the wanted-size annotation. */
  edited?: bigint;
  /** What the template should say: the wanted size, or else the largest request of its claims. */
  wanted: bigint;
  /** Those of scaled-down replicas too. */
  claims: Claim[];
  /** It has more, which have no volume yet. */
  hasUnbound: boolean;
}

/** `status -o json` prints it. */
export interface Lag extends NamespacedRef {
  template: string;
  stored: string;
  wanted: string;
  /** An edit asked for the size, so that without csi-expander the same edit is refused. */
  wished: boolean;
  templateLags: boolean;
  laggingClaims: string[];
  message: string;
}

export function templateSizesOf(set: StatefulSet, all: Claim[]): TemplateSizes[] {
  const edits = wantedSizesOf(set);
  return templatesOf(set).map(({ name: template, size: stored }) => {
    const own = all.filter((claim) => templateOf(set, claim.metadata.name) === template);
    const claims = own.filter(isBound);
    const largest = claims.map((claim) => sizesOf(claim).request).reduce((a, b) => (a > b ? a : b), stored);
    const edited = edits.get(template);
    return { template, stored, edited, wanted: edited ?? largest, claims, hasUnbound: claims.length < own.length };
  });
}

export function lagsOf(set: StatefulSet, all: Claim[]): Lag[] {
  const { name, namespace } = set.metadata;
  return templateSizesOf(set, all).flatMap(({ template, stored, edited, wanted, claims }) => {
    const laggingClaims = claims
      .filter((claim) => isScaledTo(set, claim.metadata.name) && sizesOf(claim).capacity < wanted)
      .map(({ metadata }) => metadata.name)
      .sort((a, b) => ordinalOf(a) - ordinalOf(b));
    // An operator keeps its own templates.
    const templateLags = stored !== wanted && !controllerOf(set);
    if (!templateLags && laggingClaims.length === 0) return [];
    const sizes = { stored: formatBytes(stored), wanted: formatBytes(wanted) };
    const lag = { namespace, name, template, ...sizes, wished: edited !== undefined, templateLags, laggingClaims };
    return { ...lag, message: printable(describeLag(lag, templatesOf(set).length > 1), 2000) };
  });
}

function describeLag(lag: Omit<Lag, 'message'>, hasSeveral: boolean): string {
  const { name, namespace, template, stored, wanted, wished, templateLags, laggingClaims } = lag;
  const sentences: string[] = [];
  if (laggingClaims.length > 0) {
    const resize = command`kubectl expand resize ${`statefulset/${name}`} ${wanted} -n ${namespace}`;
    const next = wished
      ? `see: ${command`kubectl get volumesizes -o wide -n ${namespace}`}`
      : `unless they are growing already: ${resize}${hasSeveral ? command` --template ${template}` : ''}`;
    sentences.push(`These claims have less than ${wanted}: ${firstFew(laggingClaims)} (${next}).`);
  }
  if (templateLags) {
    const truth = wished
      ? `an edit asked for ${wanted}`
      : `a claim has ${wanted}, so a new replica would start smaller`;
    sentences.push(
      `Template ${template} says ${stored}, and ${truth}. Declare ${wanted} in its manifest, and store that with: ${syncCommandOf(lag)}`,
    );
  }
  return sentences.join(' ');
}

export function syncCommandOf({ name, namespace }: NamespacedRef): string {
  return command`kubectl expand sync-template ${`statefulset/${name}`} -n ${namespace}`;
}

/** Of one namespace, or all. It holds the claims of one namespace at a time. */
export async function findLags(cluster: Reader, scope?: string): Promise<Lag[]> {
  const lags: Lag[] = [];
  let known: { namespace: string; claims: Claim[] } | undefined;
  for await (const set of cluster.each(STATEFUL_SETS, { namespace: scope })) {
    const { namespace } = set.metadata;
    if (templatesOf(set).length === 0 || set.metadata.deletionTimestamp) continue;
    if (known?.namespace !== namespace) known = { namespace, claims: await readClaims(cluster, namespace) };
    lags.push(...lagsOf(set, known.claims));
  }
  return lags;
}

export interface GrownClaim extends NamespacedRef {
  request: string;
}

/** Claims whose manifests may still have the old size, which only our webhook accepts. A template's claims have none. */
export function grownClaimsOf(sets: StatefulSet[], claims: Claim[]): GrownClaim[] {
  return claims.flatMap((claim) => {
    const { namespace, name, annotations } = claim.metadata;
    if (annotations?.[GROWN_BY_ANNOTATION] === undefined || sets.some((set) => templateOf(set, name))) return [];
    return { namespace, name, request: formatBytes(sizesOf(claim).request) };
  });
}

export async function findGrownClaims(cluster: Reader): Promise<GrownClaim[]> {
  const grown: GrownClaim[] = [];
  for (const { metadata } of await cluster.list(NAMESPACES, { labelSelector: EDITS_ENABLED })) {
    const sets = await cluster.list(STATEFUL_SETS, { namespace: metadata.name });
    grown.push(...grownClaimsOf(sets, await readClaims(cluster, metadata.name)));
  }
  return grown;
}
