import { isBound, isGrowing, sizesOf } from '../../claim/progress.ts';
import { CLAIMS, STATEFUL_SETS, type Claim, type StatefulSet } from '../../kube/objects.ts';
import { command, printable } from '../../output/text.ts';
import { formatBytes } from '../../units/quantity.ts';
import { getNamed, type Session } from '../session.ts';
import type { TypedSize } from '../size.ts';
import { ordinalOf, ordinalsOf } from './workload.ts';

/** The claims that the user means. */
export interface Target {
  /** "pvc/NAME" or "statefulset/NAME". */
  title: string;
  claims: Claim[];
  /** Only if a StatefulSet was named. */
  whole?: {
    set: StatefulSet;
    template: string;
    /** Claims that replicas left behind when the set was scaled down. */
    leftBehind: Claim[];
    /** The names of claims that the set has yet to make or bind. */
    unborn: string[];
  };
}

export async function claimTarget(session: Session, name: string): Promise<Target> {
  const claim = await getNamed(session, CLAIMS, name);
  if (!isBound(claim)) throw new Error(`claim ${name} is not bound to a volume, so there is nothing to grow`);
  return { title: `pvc/${name}`, claims: [claim] };
}

export async function statefulSetTarget(session: Session, name: string, chosen: string | undefined): Promise<Target> {
  const { cluster, namespace } = session;
  const set = await getNamed(session, STATEFUL_SETS, name);
  const template = chooseTemplate(set, chosen);
  const prefix = `${template}-${name}-`;
  const wanted = ordinalsOf(set).map((ordinal) => `${prefix}${ordinal}`);

  const found: Claim[] = [];
  for await (const claim of cluster.each(CLAIMS, { namespace })) {
    const { name: claimName } = claim.metadata;
    if (claimName === `${prefix}${ordinalOf(claimName)}` && isBound(claim)) found.push(claim);
  }
  found.sort((a, b) => ordinalOf(a.metadata.name) - ordinalOf(b.metadata.name));
  const claims = found.filter(({ metadata }) => wanted.includes(metadata.name));
  const leftBehind = found.filter((claim) => !claims.includes(claim));
  if (claims.length === 0) {
    const names = leftBehind.map(({ metadata }) => `pvc/${metadata.name}`).join(', ');
    const mend = names && `; resize the claims of its scaled-down replicas one by one: ${names}`;
    throw new Error(`StatefulSet ${name} has no replica with a bound claim${mend}`);
  }
  const unborn = wanted.filter((claimName) => !claims.some(({ metadata }) => metadata.name === claimName));
  return { title: `statefulset/${name}`, claims, whole: { set, template, leftBehind, unborn } };
}

function chooseTemplate({ metadata, spec }: StatefulSet, chosen: string | undefined): string {
  const names = spec?.volumeClaimTemplates?.flatMap((template) => template.metadata?.name ?? []) ?? [];
  const template = chosen ?? (names.length === 1 ? names[0] : undefined);
  if (template !== undefined && names.includes(template)) return template;
  if (names.length === 0)
    throw new Error(`StatefulSet ${metadata.name} has no volumeClaimTemplates: name its claim, as pvc/NAME`);
  const cause = chosen ? `no volumeClaimTemplate "${printable(chosen, 80)}"` : 'several volumeClaimTemplates';
  throw new Error(`StatefulSet ${metadata.name} has ${cause}: choose with --template (${printable(names.join(', '))})`);
}

/** The bytes that every claim is to have. */
export function resolveSize({ title, claims }: Target, typed: TypedSize): bigint {
  const sizes = claims.map(sizesOf);
  if (!typed.relative) {
    // A request may be lowered while it is above the capacity, and a driver may have rounded the capacity up.
    const present = sizes.map(({ request, capacity }) => (request < capacity ? request : capacity));
    const smallest = present.reduce((a, b) => (a < b ? a : b));
    if (typed.bytes >= smallest) return typed.bytes;
    const mend = command`To add that much, write ${`+${formatBytes(typed.bytes)}`}.`;
    throw new Error(
      `${formatBytes(typed.bytes)} is less than the ${formatBytes(smallest)} that ${title} has, and a volume cannot shrink. ${typed.caution ?? mend}`,
    );
  }
  const present = sizes.map(({ request, capacity }) => (request > capacity ? request : capacity));
  const largest = present.reduce((a, b) => (a > b ? a : b));
  // Either is what an interrupted run leaves, and adding again would grow the volumes twice.
  if (!claims.some(isGrowing) && present.every((size) => size === largest)) return largest + typed.bytes;
  const cause = claims.some(isGrowing) ? 'a resize is under way' : 'the replicas differ in size';
  throw new Error(
    `+${formatBytes(typed.bytes)} is ambiguous, because ${cause}: give ${formatBytes(largest)} to finish that, or ${formatBytes(largest + typed.bytes)} to add to it`,
  );
}
