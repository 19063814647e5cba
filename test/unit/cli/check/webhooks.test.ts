import test from 'ava';
import { isExpandable } from '../../../../lib/cli/check/webhooks.ts';
import { BETA_CLASS_ANNOTATION } from '../../../../lib/api/names.ts';
import type { Claim, StorageClass } from '../../../../lib/kube/objects.ts';

const CLASSES = [
  { metadata: { name: 'growing' }, allowVolumeExpansion: true },
  { metadata: { name: 'fixed' } },
] as StorageClass[];

const CASES = {
  'a class that allows expansion': [{ storageClassName: 'growing' }, true],
  'a class that does not': [{ storageClassName: 'fixed' }, false],
  'a class that is missing': [{ storageClassName: 'missing' }, false],
  'no class': [{}, false],
  'a class in the beta annotation': [{ annotation: 'growing' }, true],
  'an annotation that overrides the field': [{ storageClassName: 'growing', annotation: 'fixed' }, false],
  'no volume yet': [{ storageClassName: 'growing', phase: 'Pending' }, false],
} as const;

for (const [title, [fields, expected]] of Object.entries(CASES)) {
  test(`check ${expected ? 'probes' : 'skips'} a claim with ${title}`, (t) => {
    const { storageClassName, annotation, phase = 'Bound' }: Record<string, string> = fields;
    const claim = {
      metadata: { annotations: { [BETA_CLASS_ANNOTATION]: annotation } },
      spec: { storageClassName, volumeName: 'volume' },
      status: { phase },
    };
    t.is(isExpandable(claim as unknown as Claim, CLASSES), expected);
  });
}
