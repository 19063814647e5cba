// The events for each write. Their reasons are external-resizer's, where it has one.

import { WAITING_CONDITION } from '../../api/names.ts';
import { rowOf } from '../../api/reason.ts';
import { REASONS } from '../../volume/reasons.ts';
import { conditionOf, waitingReasonOf } from '../../api/records.ts';
import type { Claim } from '../../kube/objects.ts';
import { normal, warning, type NewEvent } from '../../runtime/recorder.ts';
import { formatBytes } from '../../util/quantity.ts';
import { CALLS, causeOf, type Failed, type CallOutcome } from './answers.ts';
import type { Call } from './facts.ts';
import { currentRetry } from '../../volume/retries.ts';
import { isNewModification, isNewResize, wasCanceled } from './status.ts';

/** A retry is not news. */
export function startEvents(before: Claim, call: Call): NewEvent[] {
  const volume = before.spec?.volumeName;
  if (call.kind === 'Expand')
    return isNewResize(before, call.size)
      ? [normal('Resizing', `Growing volume ${volume} to ${formatBytes(call.size)}`)]
      : [];
  return isNewModification(before, call.className)
    ? [normal('VolumeModify', `Changing volume ${volume} to class ${call.className}`)]
    : [];
}

export function outcomeEvents(before: Claim, after: Claim, outcome: CallOutcome): NewEvent[] {
  if (outcome.kind === 'Failed') return failureEvents(before, after, outcome);
  if (outcome.kind === 'Modified')
    return [
      normal('VolumeModifySuccessful', `The volume now has class ${outcome.className}`),
      ...waitEvents(before, after),
    ];

  const size = formatBytes(outcome.capacity);
  return [
    ...(outcome.assumed
      ? [
          warning(
            'CapacityNotReported',
            `The driver answered OK with capacity_bytes 0; the requested ${size} is recorded`,
          ),
        ]
      : []),
    outcome.nodeExpansionRequired
      ? normal('FileSystemResizeRequired', `The volume has grown to ${size}; the kubelet will grow its file system`)
      : normal('VolumeResizeSuccessful', `The volume has grown to ${size}`),
    ...waitEvents(before, after),
  ];
}

export function restEvents(before: Claim, after: Claim): NewEvent[] {
  const canceled = wasCanceled(before, after)
    ? [normal('VolumeModifyCanceled', 'The claim no longer names a class, so the change is canceled')]
    : [];
  return [...canceled, ...waitEvents(before, after)];
}

/** One for each change of reason. */
function waitEvents(before: Claim, after: Claim): NewEvent[] {
  const { reason = '', message = '' } = conditionOf(after, WAITING_CONDITION) ?? {};
  const { event: type, eventReason = reason } = rowOf(REASONS, reason) ?? {};
  return type && reason !== waitingReasonOf(before) ? [{ type, reason: eventReason, message }] : [];
}

function failureEvents(before: Claim, after: Claim, failed: Failed): NewEvent[] {
  const { call, error, why } = failed;
  const { failureEvent, retry } = CALLS[call.kind];
  const [blocked] = waitEvents(before, after);
  if (error && blocked && blocked.reason !== why.reason)
    return [warning(failureEvent, `The driver failed with ${error.message}. ${blocked.message}`)];
  return currentRetry(before, retry)?.cause === causeOf(failed) ? [] : [warning(failureEvent, why.message)];
}
