import test from 'ava';
import { markOf } from '../../../lib/api/mark.ts';
import { holdIsSpent } from '../../../lib/volume/progress.ts';
import { lockedUntil } from '../../../lib/api/records.ts';
import { facts, marked, NOW, STORED } from '../../support/facts.ts';

test('stored locks and spent holds are read', (t) => {
  t.is(lockedUntil(facts({ stored: [STORED.lock] }).claim, NOW), NOW + 126_000);
  t.true(holdIsSpent(facts({ stored: [STORED.spent] }).claim));
  t.false(holdIsSpent(facts({ stored: [STORED.spent], request: '4Gi' }).claim));
});

test('a mark is live only if it can be read, and expires within a minute', (t) => {
  const written = (text) => ({ metadata: { annotations: { 'csi-expander.dev/next': text } } });
  t.deepEqual(markOf(marked(60), NOW), { size: 3n * 1024n ** 3n, expires: NOW + 60_000 });
  for (const claim of [marked(0), marked(70), marked(30, 'big'), written('null'), written('{'), written('[]')])
    t.is(markOf(claim, NOW), undefined);
});
