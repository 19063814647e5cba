import type { ExecutionContext } from 'ava';
import { eventually } from '../../lab/eventually.ts';
import { WAITING_CONDITION } from '../../lib/api/names.ts';
import { conditionOf } from '../../lib/api/records.ts';
import { CLAIMS, type Claim } from '../../lib/kube/objects.ts';
import { GIBIBYTE } from '../../lib/util/quantity.ts';
import type { World } from '../../lab/world.ts';

export const GI = GIBIBYTE;

export const conditionTypes = (claim: Claim) => (claim.status?.conditions ?? []).map(({ type }) => type).sort();

export const waitingOf = (claim: Claim) => conditionOf(claim, WAITING_CONDITION);

/** The claim's Waiting condition, once it has this reason. */
export async function waitsFor(world: World, claim: Claim, reason: string) {
  return waitingOf(await world.until(CLAIMS, claim, (latest) => waitingOf(latest)?.reason === reason))!;
}

/** The claim, once it has this capacity. */
export function growsTo(world: World, claim: Claim, capacity: string) {
  return world.until(CLAIMS, claim, ({ status }) => status?.capacity?.storage === capacity);
}

/** Such as "Normal Resizing", oldest first. */
export async function eventNames(world: World, object: Parameters<World['eventsOf']>[0]) {
  return (await world.eventsOf(object)).map(({ type, reason }) => `${type} ${reason}`);
}

/** Events are stored beside the work, so on a busy machine they come after its answer. */
export async function hasEvents(
  t: ExecutionContext,
  world: World,
  object: Parameters<World['eventsOf']>[0],
  expected: string[],
) {
  await eventually(expected.join(', '), async () => (await world.eventsOf(object)).length >= expected.length);
  t.deepEqual(await eventNames(world, object), expected);
}

export const askedSizes = ({ expansions }: World['driver']) =>
  expansions.map(({ request }) => BigInt(request.capacityRange.requiredBytes));
