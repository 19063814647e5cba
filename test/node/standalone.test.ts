import { saveBaseline } from './support/baseline.ts';
import { stories } from './support/cluster.ts';
import { Install } from './support/install.ts';
import { sharedStories } from './support/shared-stories.ts';

stories('the standalone install', false, () => {
  sharedStories(new Install('manifests', 'manifests/standalone'), {
    onDowntime: (_, seconds) => saveBaseline(seconds),
  });
});
