import test from 'ava';
import { formatWantedSizes, wantedSizesOf } from '../../../lib/volume/wanted-size.ts';
import { OPERATOR, statefulSet } from '../../support/sets.ts';

const sizes = { wal: '1Gi', data: '1Gi' };

for (const [title, wishes, read, metadata] of [
  ['two, in any order and spelling', '{"wal":"3072Mi", "data":"2Gi"}', '{"data":"2Gi","wal":"3Gi"}'],
  ['one for a template that is not there', '{"logs":"2Gi","data":"2Gi"}', '{"data":"2Gi"}'],
  ['no size', '{"data":"big","wal":5}', '{}'],
  ['zero, and less', '{"data":"0","wal":"-1Gi"}', '{}'],
  ['no JSON', '2Gi', '{}'],
  ['null', 'null', '{}'],
  ["an operator's", '{"data":"2Gi"}', '{}', OPERATOR],
] as const) {
  test(`the wishes of a set: ${title}`, (t) => {
    t.is(formatWantedSizes(wantedSizesOf(statefulSet({ sizes, wishes, metadata }))), read);
  });
}
