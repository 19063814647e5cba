import test from 'ava';
import fc from 'fast-check';
import { assess } from '../../../lib/health/assess.ts';
import { NOW } from '../../support/facts.ts';
import { SETTINGS } from '../../support/properties.ts';

test('whatever the gaps between ticks, only a timeout or three failures in a row make an instance unhealthy', (t) => {
  const healthTimeout = 30_000;
  const probes = fc.array(fc.record({ healthy: fc.boolean(), isTick: fc.boolean(), gap: fc.nat(60_000) }), {
    maxLength: 30,
  });
  fc.assert(
    fc.property(probes, (all) => {
      let [stored, now, started, wasHealthy, failures] = [undefined, NOW, undefined, false, 0];
      for (const { healthy, isTick, gap } of all) {
        started ??= now + gap;
        now += gap;
        wasHealthy ||= healthy;
        failures = healthy ? 0 : failures + Number(isTick);
        stored = assess(
          stored,
          { name: 'a', failure: healthy ? undefined : { reason: 'Refused', message: 'm' } },
          { now, healthTimeout, isTick },
        );
        const expected = wasHealthy
          ? failures < 3
            ? 'Healthy'
            : 'Unhealthy'
          : now - started < healthTimeout
            ? 'Starting'
            : 'Unhealthy';
        t.is(stored.phase, expected);
      }
    }),
    SETTINGS,
  );
});
