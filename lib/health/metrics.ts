import { Gauge, type Registry } from 'prom-client';
import type { Clock } from '../util/clock.ts';
import { SECOND } from '../util/duration.ts';

/** Judges the age of health when it is scraped, since nothing else happens once the pings have stopped. */
export class HealthMetrics {
  readonly #plugins = new Map<string, { healthy?: boolean; staleAt: number }>();
  readonly #clock: Clock;
  readonly #lastSweep: Gauge;
  readonly expiry: Gauge<'driver'>;

  constructor(registry: Registry, clock: Clock) {
    const plugins = this.#plugins;
    const common = { labelNames: ['driver' as const], registers: [registry] };
    this.#clock = clock;
    new Gauge({
      ...common,
      name: 'csi_expander_plugin_healthy',
      help: '1 while the plugin is Healthy, and 0 while it is Starting or Unhealthy. Absent while its health is stale.',
      collect() {
        this.reset();
        for (const [driver, { healthy, staleAt }] of plugins)
          if (healthy !== undefined && clock.now() < staleAt) this.set({ driver }, Number(healthy));
      },
    });
    new Gauge({
      ...common,
      name: 'csi_expander_plugin_health_stale',
      help: "1 while the plugin's health is unknown, because no probe has been recorded in time.",
      collect() {
        this.reset();
        for (const [driver, { staleAt }] of plugins) this.set({ driver }, Number(clock.now() >= staleAt));
      },
    });
    this.expiry = new Gauge({
      ...common,
      name: 'csi_expander_plugin_certificate_expiry_timestamp_seconds',
      help: "The earliest expiry among the certificates of the driver's bridges, as last seen.",
    });
    this.#lastSweep = new Gauge({
      name: 'csi_expander_health_last_sweep_timestamp_seconds',
      help: 'When the health function last listed the plugins to probe them; 0 before its first ping.',
      registers: [registry],
    });
  }

  get drivers(): string[] {
    return [...this.#plugins.keys()];
  }

  /** A plugin whose checks all fail turns stale at `staleAt`. */
  noteSweep(drivers: string[], staleAt: number): void {
    this.#lastSweep.set(this.#clock.now() / SECOND);
    for (const driver of drivers) if (!this.#plugins.has(driver)) this.#plugins.set(driver, { staleAt });
  }

  set(driver: string, healthy: boolean, staleAt: number): void {
    this.#plugins.set(driver, { healthy, staleAt });
  }

  remove(driver: string): void {
    this.#plugins.delete(driver);
    this.expiry.remove({ driver });
  }
}
