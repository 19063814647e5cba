import test from 'ava';
import { decideDeniedRaise } from '../../../lib/admission/operator-raise.ts';
import { BUILT_IN_OPERATORS } from '../../../lib/volume/operator/operators.ts';
import { claimOf, WISH } from '../../support/sets.ts';

for (const [title, name, annotations, expected] of [
  ['a raise that has been recorded', 'eck', { [WISH]: '2Gi' }, 'deferred'],
  ['one that has not', 'eck', {}],
  ['one after a raise that was', 'eck', { [WISH]: '1Gi' }],
  ['a denial would do harm', 'rabbitmq', {}, 'deferred'],
] as const)
  test(`${name}: ${title}`, (t) => {
    const operator = BUILT_IN_OPERATORS.find((each) => each.name === name)!;
    t.is(decideDeniedRaise(operator, claimOf('data', '2Gi/1Gi', annotations), 'no')?.kind, expected);
  });
