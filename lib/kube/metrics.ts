import { Gauge, type Registry } from 'prom-client';
import type { Logger } from '../util/log.ts';
import { SECOND } from '../util/duration.ts';
import type { ServerClock } from './server-clock.ts';

export function reportSkew(clock: ServerClock, { log, registry }: { log: Logger; registry: Registry }): void {
  new Gauge({
    name: 'csi_expander_clock_skew_seconds',
    help: "How far this process's clock is ahead of the API server's. It is 0 while they agree within 2 s.",
    registers: [registry],
    collect() {
      this.set(clock.skew / SECOND);
    },
  });
  clock.onSkew = (skew) => {
    if (skew === 0) return log.info("this node's clock agrees with the API server's again");
    log.warn(
      { skewSeconds: Math.round(skew / SECOND) },
      "this node's clock differs from the API server's, whose time is used instead: check time synchronization on both",
    );
  };
}
