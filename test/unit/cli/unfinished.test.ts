import test from 'ava';
import { lagsOf } from '../../../lib/cli/sync-template/lag.ts';
import { unfinishedClaim, unfinishedEdit, unfinishedVolumeSize } from '../../../lib/cli/unfinished.ts';
import { claim, GENERATED, volumeSize } from '../../support/replicas.ts';
import { claimOf, replicasOf, statefulSet, WISH } from '../../support/sets.ts';

const ofSet = (wishes, ...claims) => unfinishedEdit(lagsOf(statefulSet({ wishes }), replicasOf(...claims))[0]);
const ofVolumeSize = (status, reason, metadata = {}) => {
  const conditions = [{ type: 'Ready', status, reason, observedGeneration: 1 }];
  return unfinishedVolumeSize(volumeSize('db', { size: '2Gi' }, metadata, { size: '2Gi', conditions }));
};
const ON_NODE = claim({ request: '2Gi', conditions: [{ type: 'FileSystemResizePending' }] });

for (const [title, found, message] of [
  ['an edit under way', ofSet({ data: '2Gi' }, '1Gi', '2Gi'), /^StatefulSet shop\/db .* to 2Gi: data-db-0\.$/],
  ['an edit that has finished', ofSet({ data: '2Gi' }, '2Gi', '2Gi'), /^$/],
  ['replicas that only differ', ofSet(undefined, '1Gi', '2Gi'), /^$/],
  ['a VolumeSize that waits', ofVolumeSize('False', 'WindowClosed'), /statefulset\/db to 2Gi \(WindowClosed\)/],
  ['one that is ready', ofVolumeSize('True', 'Grown'), /^$/],
  ["an edit's", ofVolumeSize('False', 'WindowClosed', GENERATED), /^$/],
  ['a raised claim', unfinishedClaim(claimOf('files', '2Gi/1Gi')), /shop\/files has 1Gi and requests 2Gi/],
  ['an edited one', unfinishedClaim(claimOf('files', '1Gi', { [WISH]: '2Gi' })), /has 1Gi, and an edit asked for 2Gi/],
  ['one that has grown', unfinishedClaim(claimOf('files', '2Gi', { [WISH]: '2Gi' })), /^$/],
  ['one that the kubelet will finish', unfinishedClaim(ON_NODE), /^$/],
] as const) {
  test(`what an uninstall names: ${title}`, (t) => t.regex(found?.message ?? '', message));
}
