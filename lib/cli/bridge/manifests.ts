// A plan as YAML documents for Git.
import { dump } from 'js-yaml';
import { certificateObjects, manualStep } from '../../certs/bridges.ts';
import { ADOPTED_LABEL } from '../../api/names.ts';
import { mergePatch } from '../../kube/merge-patch.ts';
import { command, printable, singleQuoted } from '../../util/text.ts';
import { PLUGINS } from '../../api/plugin.ts';
import type { BridgePlan } from './plan.ts';
import { savePlugin } from './plugin.ts';
import { RECORD_ANNOTATION } from './record.ts';
import { BRIDGE_LABEL, isBridge, type PodVolume } from './workload.ts';

const deletion = ({ name }: { name: string }): object => ({ name, $patch: 'delete' });

/**
 * A strategic merge patch. For a bridge it is the whole change, also at an upgrade, so that it fits the vendor's own
 * manifest as well as the live object.
 */
export function workloadPatch({ action, facts, template, record }: BridgePlan): object {
  const { kind, metadata, spec } = facts.workload;
  const [before, after] = [spec.template.spec, template.spec];
  const notIn = <T extends { name: string }>(others: T[] = [], items: T[] = []): T[] =>
    items.filter(({ name }) => !others.some((other) => other.name === name));

  const bridge = after.containers.find(isBridge);
  const isTls = ({ name, secret }: PodVolume): boolean =>
    secret !== undefined && (bridge?.volumeMounts?.some((mount) => mount.name === name) ?? false);
  const containers = bridge
    ? [...(record.resizer ? [deletion(record.resizer.container)] : []), bridge]
    : [...notIn(after.containers, before.containers).map(deletion), ...notIn(before.containers, after.containers)];
  const volumes = bridge
    ? (after.volumes ?? []).filter(isTls)
    : [...notIn(after.volumes, before.volumes).map(deletion), ...notIn(before.volumes, after.volumes)];

  const removes = action === 'remove';
  const annotations = { [RECORD_ANNOTATION]: removes ? null : JSON.stringify(record) };
  return {
    apiVersion: 'apps/v1',
    kind,
    metadata: { name: metadata.name, namespace: metadata.namespace, annotations },
    spec: {
      template: {
        metadata: { labels: { [BRIDGE_LABEL]: removes ? null : facts.driver } },
        spec: { ...(containers.length > 0 && { containers }), ...(volumes.length > 0 && { volumes }) },
      },
    },
  };
}

/** The JSON merge patch for an existing plugin; undefined if the plan creates, deletes or keeps it. */
export function pluginPatch({
  facts: { plugin: before },
  plugin: wanted,
}: BridgePlan): { metadata: object; spec?: object } | undefined {
  if (!before || !wanted) return undefined;
  const labels = { [ADOPTED_LABEL]: wanted.adopted ?? null };
  return { metadata: { labels }, spec: mergePatch(before.spec, wanted.spec) };
}

/** The plugin as it will be; undefined if there will be none. */
export function pluginManifest({ facts, plugin: wanted }: BridgePlan): { metadata: { name: string } } | undefined {
  const settings = wanted === undefined ? facts.plugin && savePlugin(facts.plugin) : wanted;
  if (!settings) return undefined;
  const { adopted, spec } = settings;
  const metadata = { name: facts.driver, ...(adopted !== undefined && { labels: { [ADOPTED_LABEL]: adopted } }) };
  const manifest = { apiVersion: PLUGINS.apiVersion, kind: PLUGINS.kind, metadata, spec };
  return manifest;
}

/** What `--dry-run -o yaml` prints: the documents, after comments that say how to apply them. */
export function planAsYaml(plan: BridgePlan): string {
  const { driver, workload, issuer } = plan.facts;
  const bridge = { namespace: workload.metadata.namespace, driver };
  const removes = plan.action === 'remove';
  const needsCertificate = !removes && plan.secure;
  const [step, plugin] = [needsCertificate && manualStep(issuer, bridge), pluginManifest(plan)];
  // An apply leaves the fields that it did not set itself, such as the bridge's address.
  const patch = pluginPatch(plan);
  const restorePlugin = patch
    ? `kubectl patch csiplugin ${driver} --type=merge -p ${singleQuoted(printable(JSON.stringify(patch), Infinity))}`
    : !plugin && `kubectl delete csiplugin ${driver} --ignore-not-found`;
  const comments = removes
    ? [
        ...(restorePlugin ? [`So that two resizers never work at once, first run: ${restorePlugin}`] : []),
        "Drop the bridge's patch and its other objects, or else apply this strategic merge patch.",
        ...(plugin ? ['The last document is the CSIPlugin to keep.'] : []),
        command`Once that has rolled out, delete the bridge's certificate with: csi-expander bridge remove ${driver} -n ${bridge.namespace} --workload ${`${workload.kind.toLowerCase()}/${workload.metadata.name}`}`,
      ]
    : [
        ...(step ? [`First run: ${step}`] : []),
        'The first document is a strategic merge patch, and the others are objects to apply.',
        'Apply the CSIPlugin once the patch has rolled out, so that two resizers never work at once.',
      ];
  const others = [...(needsCertificate ? certificateObjects(issuer, bridge) : []), ...plan.roles];
  const documents = [workloadPatch(plan), ...others, ...(plugin ? [plugin] : [])];
  const text = documents.map((document) => dump(document, { noRefs: true, lineWidth: -1 })).join('---\n');
  return `${comments.map((line) => `# ${line}\n`).join('')}${text}`;
}
