import test from 'ava';
import { describeUsage, tableOf } from '../../../lib/cli/df.ts';
import type { DiskUsage } from '../../../lib/cli/explain/usage.ts';

const CLAIM = { namespace: 'shop', name: 'data', capacity: '2Gi' };
const MEASURED: DiskUsage = { ...CLAIM, usedBytes: 1.5 * 2 ** 30, availableBytes: 400 * 2 ** 20, usedPercent: 79 };
const UNMEASURED: DiskUsage = { ...CLAIM, reason: 'NotMounted' };

test('only a terminal gets bars', (t) => {
  const lines = (bars) => tableOf([MEASURED, UNMEASURED], { bars }).map((row) => row.join('|'));
  t.deepEqual(lines(false), [
    'NAMESPACE|NAME|CAPACITY|USED|AVAILABLE|USE%|INODES%|NOTE',
    'shop|data|2Gi|1.5Gi|400Mi|79%|-|',
    'shop|data|2Gi|-|-|-|-|NotMounted',
  ]);
  t.is(lines(true)[1], 'shop|data|2Gi|1.5Gi|400Mi|79%|███████████████░░░░░|-|');
});

test('explain gets a line only where there are figures', (t) => {
  t.is(describeUsage({ ...MEASURED, inodesUsedPercent: 3 }), '79% (1.5Gi used, 400Mi available), 3% of the inodes');
  t.is(describeUsage(UNMEASURED), undefined);
});
