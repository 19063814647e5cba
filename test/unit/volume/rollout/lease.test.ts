import test from 'ava';
import { holderOf } from '../../../../lib/volume/rollout/lease.ts';
import { NOW, operation, secondsFromNow } from '../../../support/replicas.ts';

const [TURN, OPERATION] = ['resize pvc/x 2Gi for claim x', 'volumeoperation/op'];

for (const [title, holderIdentity, age, stored, isHeld] of [
  ['nobody has it', undefined, 0, undefined, false],
  ['a command has renewed it', TURN, 29, undefined, true],
  ['it has run out', TURN, 31, undefined, false],
  ['an operation has it, however long ago that took it', OPERATION, 86_400, operation(), true],
  ['that has yet to clean up', OPERATION, 0, operation({ phase: 'Failed', metadata: operation().metadata }), true],
  ['that has ended', OPERATION, 0, operation({ phase: 'Failed' }), false],
  ['that has gone', OPERATION, 0, undefined, false],
] as const) {
  test(`a Lease: ${title}`, async (t) => {
    const lease = { metadata: {}, spec: { holderIdentity, leaseDurationSeconds: 30, renewTime: secondsFromNow(-age) } };
    const cluster = { clock: { now: () => NOW }, get: async () => stored };
    t.is(await holderOf(cluster, lease), isHeld ? holderIdentity : undefined);
  });
}
