import test from 'ava';
import { decideDeniedRaise } from '../../../lib/admission/operator-raise.ts';
import { BUILT_IN_OPERATORS } from '../../../lib/volume/operator/operators.ts';

for (const [title, name, facts, expected] of [
  ['a volume in use, with edits', 'eck', { allowsEdits: true, isInUse: true }, 'deferred'],
  ['a volume in use, without edits', 'eck', { allowsEdits: false, isInUse: true }],
  ['a size that the driver never takes', 'eck', { allowsEdits: true, isInUse: false }],
  ['a volume in use, without edits', 'rabbitmq', { allowsEdits: false, isInUse: true }, 'deferred'],
  ['a size that the driver never takes', 'rabbitmq', { allowsEdits: true, isInUse: false }, 'deferred'],
] as const)
  test(`${name}: ${title}`, (t) => {
    const operator = BUILT_IN_OPERATORS.find((each) => each.name === name)!;
    t.is(decideDeniedRaise({ ...facts, operator, denial: 'no' })?.kind, expected);
  });
