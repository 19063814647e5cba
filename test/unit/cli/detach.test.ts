import test from 'ava';
import { findVolumeSize } from '../../../lib/cli/resize/detach.ts';

const DB = { kind: 'StatefulSet', name: 'db' };
const AUTOMATIC = { labels: { 'csi-expander.dev/for-wish': 'true' }, generation: 1 };
const volumeSize = (name, metadata = {}, target = DB) => ({ metadata: { name, ...metadata }, spec: { target } });

for (const [title, all, expected] of [
  ["the target's VolumeSize", [volumeSize('web', {}, { ...DB, name: 'web' }), volumeSize('db')], 'db'],
  ['one that an edit has created', [volumeSize('statefulset-db', AUTOMATIC)], 'statefulset-db'],
  [
    "a person's, which may have a window, and not the one that it supersedes",
    [volumeSize('statefulset-db', AUTOMATIC), volumeSize('weekends')],
    'weekends',
  ],
  ['none that is being deleted', [volumeSize('db', { deletionTimestamp: '2030-01-01T00:00:00Z' })], undefined],
  ['none of another template', [volumeSize('wal', {}, { ...DB, template: 'wal' })], undefined],
] as const) {
  test(`--detach changes ${title}`, (t) => {
    t.is(findVolumeSize(all, { ...DB, template: 'data' })?.metadata.name, expected);
  });
}
