import test from 'ava';
import { modeOf } from '../../../lib/volume/mode.ts';
import { GIBIBYTE as GI } from '../../../lib/util/quantity.ts';
import { facts } from '../../support/facts.ts';

for (const [mode, advertised, volume, size, expected] of [
  ['Auto', undefined, 1n, 2n, 'Unheard'],
  ['Auto', undefined, 1n, 5n, 'Offline'],
  ['Online', 'Offline', 1n, 4n, 'Online'],
  ['Online', 'Online', 4n, 5n, 'Offline'],
  ['Online', 'Online', 5n, 6n, 'Online'],
  ['Offline', 'Online', 1n, 2n, 'Offline'],
  ['AttachedOnly', 'Offline', 1n, 5n, 'AttachedOnly'],
] as const) {
  test(`mode ${mode}, advertised ${advertised}, ${volume}Gi to ${size}Gi, with a threshold of 4Gi: ${expected}`, (t) => {
    t.is(
      modeOf(facts({ volume, policy: { mode, offlineWhenCrossing: 4n * GI } }), size * GI, advertised).kind,
      expected,
    );
  });
}
