import type { AdvertisedMode } from '../csi/identity.ts';
import { findCondition, setCondition, type Condition } from '../kube/conditions.ts';
import { printable } from '../util/text.ts';
import { OTHER_RESIZER_CONDITION } from '../volume/driver/other-resizer.ts';
import type { InstanceStatus, Phase, Plugin, PluginStatus } from '../api/plugin.ts';
import type { NewEvent } from '../runtime/recorder.ts';
import { FAILURES_TO_TURN_UNHEALTHY, hasTimedOut } from './assess.ts';

export interface Findings {
  instances: InstanceStatus[];
  advertised: AdvertisedMode[];
  /** Its Lease, as "namespace/name". */
  otherResizer: string | Error | undefined;
}

type Statement = Pick<Condition, 'status'> & { reason: string; message: string };

const BEST_FIRST: Phase[] = ['Healthy', 'Starting', 'Unhealthy'];

export function guardOnlyStatus(plugin: Plugin, now: number): PluginStatus {
  const message = "Admission and holds are on; the driver's own resizer makes the calls.";
  return {
    phase: 'Healthy',
    conditions: conditionsOf(plugin, { Ready: { status: 'True', reason: 'GuardOnly', message } }, now),
  };
}

export function probedStatus(
  plugin: Plugin,
  { instances, advertised, otherResizer }: Findings,
  now: number,
): PluginStatus {
  const best = BEST_FIRST.flatMap((phase) => instances.filter((instance) => instance.phase === phase))[0];
  const healthy = instances.filter(({ phase }) => phase === 'Healthy').length;
  const total = instances.filter(({ cause }) => cause !== 'NoPods').length;
  const { reason, message } = best ? describe(plugin, best) : { reason: 'Starting', message: 'No instance is known.' };
  const lastRestart = plugin.status?.lastRestart;

  const ready: Statement =
    healthy > 0
      ? { status: 'True', reason, message: `${healthy} of ${total} instances are healthy.` }
      : {
          status: 'False',
          reason,
          message: lastRestart?.error && reason === 'HealthTimeout' ? `${message} ${lastRestart.error}` : message,
        };
  return {
    phase: best?.phase ?? 'Starting',
    // While versions differ the stricter one counts, and while the driver is down the last known one.
    expansionMode: advertised.find((mode) => mode === 'Offline') ?? advertised[0] ?? plugin.status?.expansionMode,
    healthyInstances: `${healthy}/${total}`,
    conditions: conditionsOf(
      plugin,
      { Ready: ready, [OTHER_RESIZER_CONDITION]: describeOtherResizer(otherResizer) },
      now,
    ),
    instances,
    lastRestart,
  };
}

/** An event for each instance that has become healthy or unhealthy, and for a change in who resizes. */
export function changeEvents(plugin: Plugin, status: PluginStatus): NewEvent[] {
  const events: NewEvent[] = [];
  for (const instance of status.instances ?? []) {
    const before = plugin.status?.instances?.find(
      ({ name, startedAt }) => name === instance.name && startedAt === instance.startedAt,
    );
    if (instance.phase === before?.phase || instance.phase === 'Starting') continue;
    events.push({ type: instance.phase === 'Healthy' ? 'Normal' : 'Warning', ...describe(plugin, instance) });
  }
  const [was, is] = [plugin.status, status].map((from) => findCondition(from?.conditions, OTHER_RESIZER_CONDITION));
  if (is?.status === 'True' && was?.status !== 'True')
    events.push({ type: 'Warning', reason: OTHER_RESIZER_CONDITION, message: is.message ?? '' });
  return events;
}

function describe({ spec }: Plugin, instance: InstanceStatus): { reason: string; message: string } {
  const { name, phase, message: cause } = instance;
  if (phase === 'Healthy') return { reason: 'Healthy', message: `${name} is healthy.` };
  if (phase === 'Starting')
    return { reason: 'Starting', message: `${name} has ${spec.healthTimeout} to become healthy; so far: ${cause}.` };
  if (hasTimedOut(instance)) {
    return {
      reason: 'HealthTimeout',
      message: `${name} did not become healthy within its healthTimeout of ${spec.healthTimeout}; last cause: ${cause}.`,
    };
  }
  return {
    reason: 'ProbeFailed',
    message: `${name} failed ${FAILURES_TO_TURN_UNHEALTHY} probes in a row; last cause: ${cause}.`,
  };
}

function describeOtherResizer(lease: Findings['otherResizer']): Statement {
  if (!lease)
    return { status: 'False', reason: 'NoLiveLease', message: 'No other resizer holds a Lease for this driver.' };
  if (lease instanceof Error) return { status: 'Unknown', reason: 'LookUpFailed', message: printable(lease.message) };
  return {
    status: 'True',
    reason: 'LeaseHeld',
    message: `Another resizer holds Lease ${lease}, so csi-expander does not call the driver. Remove that resizer from the driver's pods, or make this plugin guard-only.`,
  };
}

function conditionsOf(
  { metadata, status }: Plugin,
  statements: Record<string, Statement>,
  now: number,
): PluginStatus['conditions'] {
  return Object.entries(statements).reduce(
    (conditions, [type, statement]) =>
      setCondition(conditions, { type, ...statement, observedGeneration: metadata.generation }, now),
    status?.conditions?.filter(({ type }) => type in statements) ?? [],
  );
}
