import type { Command } from 'commander';
import { collectDefaultMetrics, Registry } from 'prom-client';
import { runBridge } from '../lib/bridge/bridge.ts';
import { bridgeSettings, FLAGS } from '../lib/bridge/settings.ts';
import { idleNotices, useGoFlags } from '../lib/flags/go-flags.ts';
import { createLogger } from '../lib/output/log.ts';

export function define(command: Command): void {
  useGoFlags(command, FLAGS, async (parsed) => {
    const settings = bridgeSettings(parsed.values);
    const log = createLogger('bridge', parsed.values.v >= 4 ? 'debug' : 'info');
    for (const notice of idleNotices(FLAGS, parsed)) log.info(notice);
    const registry = new Registry();
    collectDefaultMetrics({ register: registry });

    const stopping = new AbortController();
    for (const name of ['SIGTERM', 'SIGINT']) process.once(name, () => stopping.abort());
    const reason = await runBridge(settings, { log, registry, signal: stopping.signal });
    log.info({ reason }, 'exiting');
    process.exit(reason === 'stopped' ? 0 : 1);
  });
}
