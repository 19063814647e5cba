import type { Command } from 'commander';
import { Registry } from 'prom-client';
import type { Election } from '../lib/sidecar/election.ts';
import { runSidecar } from '../lib/sidecar/sidecar.ts';
import { useGoFlags, type Parsed } from '../lib/util/go-flags.ts';
import { CLUSTER_CLOCK, connect } from '../lib/runtime/options.ts';
import { HttpError } from '../lib/http/body.ts';
import { reportSkew } from '../lib/kube/metrics.ts';
import { createLogger } from '../lib/util/log.ts';
import { packageVersion } from '../lib/util/package.ts';
import { SIDECAR_FLAGS } from '../lib/sidecar/flags.ts';
import { measureStartTime } from '../lib/sidecar/metrics.ts';
import { settingsFrom } from '../lib/sidecar/settings.ts';
import { keepHeapSmall, stopSignal } from './process.ts';
import { resizerFor } from './resizer.ts';

export function define(command: Command): void {
  useGoFlags(command, SIDECAR_FLAGS, async (parsed) => {
    if (parsed.values.version) return console.log(packageVersion());
    await run(parsed);
    // Idle connections to the API server, and of scrapers, would keep the process alive.
    process.exit(0);
  });
}

async function run(parsed: Parsed<typeof SIDECAR_FLAGS>): Promise<void> {
  const { v, kubeconfig, master } = parsed.values;
  const settings = settingsFrom(parsed, process.env);
  const choice = { kubeconfig, server: master || undefined };
  const log = createLogger('sidecar', v >= 4 ? 'debug' : 'info');
  const registry = new Registry();
  reportSkew(CLUSTER_CLOCK, { log, registry });
  const [cluster, electionCluster] = [connect(choice), connect(choice)];
  let election: Election | undefined;
  for (const notice of settings.notices) log.info(notice);

  const stop = stopSignal();
  stop.addEventListener('abort', () => log.info('stopping'));

  if (settings.http) {
    // Most drivers' manifests ask for no server, and need not pay for loading one.
    const { HttpServer } = await import('../lib/http/server.ts');
    const checkElection = async (): Promise<string> => {
      if (election?.isOverdue)
        throw new HttpError(500, 'this replica holds the Lease, but has failed to renew it for too long');
      return 'ok';
    };
    measureStartTime(registry);
    const routes = { get: { '/healthz/leader-election': checkElection }, metricsPath: settings.http.metricsPath };
    await new HttpServer(routes, registry, log).listen(settings.http);
  }
  keepHeapSmall();
  const onElection = (entered: Election): void => void (election = entered);
  await runSidecar({ cluster, electionCluster, log, registry, settings, resizerFor, onElection }, stop);
}
