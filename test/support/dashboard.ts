import { readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { packageFile } from '../../lib/util/package.ts';

export const CONFIG_MAP = load(readFileSync(packageFile('manifests/prometheus/dashboard.yaml'), 'utf8'));
export const DASHBOARD = JSON.parse(CONFIG_MAP.data['csi-expander.json']);

/** A panel's one query, as Grafana would send it for steps of that length. */
export function queryOf(title: string, interval = '1m'): string {
  const [{ expr }] = DASHBOARD.panels.find((panel) => panel.title === title).targets;
  return expr.replaceAll('$__interval', interval);
}
