import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ExecutionContext } from 'ava';
import { LOOPBACK, reservePort } from '../../lab/ports.ts';
import { Program } from '../../lab/program.ts';
import { newFolder, owned } from './lab.ts';
import { RULES } from './promtool.ts';

export interface ScrapeTarget {
  port: number;
  /** A pattern for the metrics to leave out. */
  drop?: string;
}

/** The real server in PROMETHEUS_BIN, on loopback, with the shipped alerts. It resolves once every target is up. */
export async function startPrometheus(t: ExecutionContext, targets: ScrapeTarget[]) {
  const cwd = newFolder(t);
  const scrape_configs = targets.map(({ port, drop }) => ({
    job_name: `port-${port}`,
    // The job that the Prometheus Operator makes of the PodMonitor.
    static_configs: [{ targets: [`${LOOPBACK}:${port}`], labels: { job: 'csi-expander/csi-expander' } }],
    metric_relabel_configs: drop ? [{ source_labels: ['__name__'], regex: drop, action: 'drop' }] : [],
  }));
  const global = { scrape_interval: '1s', evaluation_interval: '1s' };
  writeFileSync(join(cwd, 'rules.yaml'), JSON.stringify(RULES));
  writeFileSync(join(cwd, 'prometheus.yml'), JSON.stringify({ global, rule_files: ['rules.yaml'], scrape_configs }));
  const address = `${LOOPBACK}:${await reservePort()}`;
  const flags = ['--config.file=prometheus.yml', '--storage.tsdb.path=data', `--web.listen-address=${address}`];
  const program = owned(t, new Program(process.env.PROMETHEUS_BIN!, flags, { cwd }));

  async function ask(path: string, parameters = {}) {
    const answer = await (await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(parameters)}`)).json();
    if (answer.status !== 'success') throw new Error(`${JSON.stringify(parameters)}: ${answer.error}`);
    return answer.data;
  }
  /** Resolves once every target has answered a scrape that began after this call. */
  async function scraped() {
    const query = `timestamp(up) > ${Date.now() / 1000} and up == 1`;
    await program.until('a scrape', async () => (await ask('query', { query })).result.length === targets.length);
  }
  /** Reads after a new scrape. One that times out on a busy machine hides its series, so it then reads again. */
  function afterScrape<T>(read: () => Promise<T>) {
    return program.until('a read with no failed scrape', async () => {
      await scraped();
      const began = Date.now();
      const found = await read();
      const query = `min_over_time(up[${Date.now() - began + 2000}ms]) == 0`;
      return (await ask('query', { query })).result.length === 0 && found;
    });
  }
  await scraped();
  return { ask, afterScrape };
}
