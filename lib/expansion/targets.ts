import { lockedUntil } from '../claim/records.ts';
import { CLAIM_SCHEMA } from '../claim/schema.ts';
import { HttpError } from '../http/body.ts';
import type { Hint } from '../http/cloud-event.ts';
import { matcher, NAME, object } from '../http/schema.ts';
import { ATTACHMENTS, CLAIMS, PODS, type Claim, type NamespacedRef, type Ref } from '../kube/objects.ts';
import { PLUGINS } from '../plugin/plugin.ts';
import { mayNeedTidying, mayNeedWork } from './unfinished.ts';

/** Where a hint points. It holds no event body, since the work may wait for minutes. */
export type Target =
  | { kind: 'Nothing' }
  | { kind: 'Everything' }
  | { kind: 'Claim'; ref: NamespacedRef }
  | { kind: 'Pod'; ref: NamespacedRef; deleted: boolean }
  | { kind: 'Attachment'; ref: Ref }
  | { kind: 'Volume'; ref: Ref };

const isClaim = matcher<Claim>(CLAIM_SCHEMA);
const namesVolume = matcher<{ spec: { source: { persistentVolumeName: string } } }>(
  object({ spec: object({ source: object({ persistentVolumeName: NAME }, ['persistentVolumeName']) }, ['source']) }, [
    'spec',
  ]),
);

/** A body may say where to look, or that there is nothing to do. It is never the ground for a write. */
export function targetOf(hint: Hint, now: number): Target {
  if (hint.about !== 'Object') return { kind: hint.about };
  const { kind, ref, deleted, body } = hint;
  switch (kind) {
    case CLAIMS.kind: {
      // The holder of a live lock has yet to write, and that will be another event.
      const idle =
        isClaim(body) &&
        (!(mayNeedWork(body) || mayNeedTidying(body)) || (!deleted && lockedUntil(body, now) !== undefined));
      return idle ? { kind: 'Nothing' } : { kind: 'Claim', ref: namespaced(kind, ref) };
    }
    case PODS.kind:
      return { kind: 'Pod', ref: namespaced(kind, ref), deleted };
    case ATTACHMENTS.kind:
      return namesVolume(body)
        ? { kind: 'Volume', ref: { name: body.spec.source.persistentVolumeName } }
        : { kind: 'Attachment', ref: { name: ref.name } };
    case PLUGINS.kind:
      return { kind: 'Everything' };
    default:
      return { kind: 'Nothing' };
  }
}

function namespaced(kind: string, { name, namespace }: Ref): NamespacedRef {
  if (!namespace) throw new HttpError(400, `an event about a ${kind} needs the namespace attribute`);
  return { name, namespace };
}
