// A VolumeSize's conditions, in the form that kstatus reads, and so Helm 4 and Flux.
import { columnsOf } from '../api/rollout-reasons.ts';
import type { VolumeSizeStatus } from '../api/volume-size.ts';
import { setCondition } from '../kube/conditions.ts';

type Conditions = NonNullable<VolumeSizeStatus['conditions']>;

/** Sets Ready. Stalled repeats it for as long as a person is needed, unless the wait was asked for or harms nobody. */
export function withReady(conditions: Conditions | undefined, ready: Conditions[number], now: number): Conditions {
  const { kind, mayLast } = columnsOf(ready.reason);
  const all = setCondition(conditions, ready, now);
  return ready.status === 'False' && kind === 'Stalled' && !mayLast
    ? setCondition(all, { ...ready, type: 'Stalled', status: 'True' }, now)
    : all.filter(({ type }) => type !== 'Stalled');
}
