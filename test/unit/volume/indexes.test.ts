import test from 'ava';
import { slimClaim } from '../../../lib/volume/indexes.ts';

test('annotations that mean nothing are cut off, and push out none that the rules read', (t) => {
  const noise = Array.from({ length: 100 }, (_, at) => [`csi-expander.dev/a${at}`, 'x'.repeat(1000)]);
  const annotations = { ...Object.fromEntries(noise), 'csi-expander.dev/next': 'mark', other: 'text' };
  const kept = slimClaim({ metadata: { annotations } }).metadata.annotations;
  t.is(kept['csi-expander.dev/next'], 'mark');
  t.deepEqual([Object.keys(kept).length, kept['csi-expander.dev/a0'].length], [17, 512]);
});
