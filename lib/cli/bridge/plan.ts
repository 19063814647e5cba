// What `bridge add`, `upgrade` and `remove` will change. Each plans from what is there, so each can be run again.
import { secretRights, type Issuer, type Manifest } from '../../certs/bridges.ts';
import { LONGEST_CALL } from '../../api/records.ts';
import type { StorageClass } from '../../kube/objects.ts';
import { command } from '../../util/text.ts';
import { isGuardOnly, type Plugin } from '../../api/plugin.ts';
import { formatDuration } from '../../util/duration.ts';
import { flagOf, socketOf } from './command-line.ts';
import { bridgedDriverOf, selects } from './find.ts';
import { bridgedPlugin, restoredPlugin, savePlugin, settingsOf, unbridgedPlugin } from './plugin.ts';
import type { PluginSettings } from './plugin.ts';
import { recordOf, type BridgeRecord, type SavedResizer } from './record.ts';
import { findDriver, findResizer, bridgePortOf, saveResizer, withBridge, withoutBridge } from './template.ts';
import type { BridgeOptions } from './template.ts';
import {
  BRIDGE_LABEL,
  isBridge,
  workloadTitle,
  type Container,
  type Template,
  type DriverWorkload,
} from './workload.ts';

export interface InstallFacts {
  namespace: string;
  /** Absent if nothing of ours runs there. */
  image?: string;
  /** A guard-only install has no client certificate, so it cannot call a bridge. */
  guardOnly?: boolean;
  pullSecrets?: string[];
}

export interface BridgeFacts {
  driver: string;
  workload: DriverWorkload;
  /** Its earlier templates, the newest first. They stand in for a record that lacks the resizer. */
  revisions: Template[];
  plugin?: Plugin;
  classes: StorageClass[];
  install: InstallFacts;
  issuer: Issuer;
  hostPorts: number[];
}

export type Choices = Partial<Omit<BridgeOptions, 'driver' | 'hostPorts'>>;

export interface BridgePlan {
  action: 'add' | 'upgrade' | 'remove';
  facts: BridgeFacts;
  template: Template;
  /** A removal keeps it until its last step. */
  record: BridgeRecord;
  /** What the plugin becomes. Null deletes it, and undefined leaves it. */
  plugin?: PluginSettings | null;
  /** Whether the bridge needs a certificate. */
  secure: boolean;
  roles: Manifest[];
  warnings: string[];
}

export function planBridge(action: 'add' | 'upgrade', facts: BridgeFacts, choices: Choices): BridgePlan {
  const { driver, workload, plugin, install, hostPorts } = facts;
  const { namespace } = workload.metadata;
  const old = recordIn(facts);
  const present = workload.spec.template.spec.containers.find(isBridge);
  if (action === 'upgrade' && !present && !old)
    throw new Error(
      `${workloadTitle(workload)} has no bridge: add one with ${command`csi-expander bridge add ${driver}`}`,
    );
  if (install.guardOnly)
    throw new Error(
      `the install in namespace ${install.namespace} is guard-only, and cannot call a bridge: change to the standalone or the Knative install first`,
    );
  const image = choices.image ?? (action === 'add' ? present?.image : undefined) ?? install.image;
  if (!image)
    throw new Error(`no csi-expander runs in namespace ${install.namespace}: install it first, or pass --image`);

  const options = { ...choices, driver, image, hostPorts };
  const { template, bridge, resizer: taken } = withBridge(workload.spec.template, options, old?.resizer);
  // With no bridge and no record, the workload is still in its original state.
  const isNew = !present && !old;
  const resizer = taken ?? (isNew ? null : savedResizer(facts, old, choices));
  const record = { driver, resizer, plugin: pluginToRecord(facts, old, isNew) };

  const settings = resizer ? settingsOf(resizer.container, namespace) : {};
  const pods = podsOf(workload, template, bridge, driver);
  // Whoever added a bridge by hand may reach it through a Service.
  const findsBridge = present && (selects(plugin, workload) || (plugin?.spec.endpoints && record.plugin === undefined));
  const access = secretAccessFor(driver, facts.classes, install.namespace);
  const secure = flagOf(bridge, 'insecure') !== 'true';
  const wanted = findsBridge ? undefined : bridgedPlugin(driver, plugin, pods, settings);
  if (wanted && !secure) wanted.spec.insecure = true;

  const warnings = [
    ...workloadWarnings(facts, bridge),
    resizer === null && isNew && 'The pod has no resizer. If the driver has one elsewhere, stop that first.',
    resizer === undefined &&
      'The bridge was added by hand, and no old revision has the resizer that it replaced, so "bridge remove" cannot restore that.',
    (settings.timeout ?? 0) > LONGEST_CALL &&
      `The resizer's timeout is ${formatDuration(settings.timeout ?? 0)}, but a CSIPlugin allows at most ${formatDuration(LONGEST_CALL)}. A call that takes longer is retried.`,
    ...access.templated.map(
      (name) =>
        `The expand Secret of StorageClass ${name} depends on the claim, so its volumes grow only where you apply a Role like manifests/examples/expand-secret.yaml.`,
    ),
  ].filter((warning) => warning !== false);
  return { action, facts, template, record, plugin: wanted, secure, roles: access.objects, warnings };
}

export function planRemoval(facts: BridgeFacts, choices: Choices): BridgePlan {
  const { driver, workload, plugin } = facts;
  const { template: before } = workload.spec;
  const old = recordIn(facts);
  const hasBridge = before.spec.containers.some(isBridge);
  const back = findResizer(before.spec, choices.resizer, old?.resizer);
  const resizer = back ? saveResizer(before.spec, back) : savedResizer(facts, old, choices);
  if (resizer === undefined && hasBridge)
    throw new Error(
      `the bridge in ${workloadTitle(workload)} was added by hand, and no old revision has the resizer that it replaced. Delete the CSIPlugin, apply the driver's own manifests to bring the resizer back, and run this again`,
    );

  const record = { driver, resizer: resizer ?? null, plugin: old?.plugin };
  const warnings = hasBridge ? managerWarnings(workload) : [];
  if (hasBridge && !back && old?.resizer === undefined && resizer)
    warnings.push(`The bridge was added by hand, so container ${resizer.container.name} comes from an old revision.`);

  let wanted: BridgePlan['plugin'];
  const callsBridge = plugin?.spec.pods || (plugin?.spec.endpoints && hasBridge && record.plugin === undefined);
  if (plugin && callsBridge) {
    if (record.plugin !== undefined) wanted = record.plugin && restoredPlugin(plugin, record.plugin);
    else {
      wanted = unbridgedPlugin(plugin) ?? null;
      const outcome = wanted ? 'it becomes guard-only' : 'it is deleted, since its mode is unknown too';
      warnings.push(
        `There is no record of the CSIPlugin from before the bridge, so ${outcome}. Delete any Roles that were made by hand for the bridge.`,
      );
    }
  }
  const template = withoutBridge(before, driver, record.resizer);
  return { action: 'remove', facts, template, record, plugin: wanted, secure: true, roles: [], warnings };
}

/** The workload's record. Throws if this driver's bridge is elsewhere, or the workload has another driver's. */
function recordIn({ driver, workload, plugin }: BridgeFacts): BridgeRecord | undefined {
  const namespace = plugin?.spec.pods?.namespace;
  if (namespace && namespace !== workload.metadata.namespace)
    throw new Error(
      `CSIPlugin ${driver} calls a bridge in namespace ${namespace}, and not in ${workloadTitle(workload)}: pass -n ${namespace}, or delete the CSIPlugin if the driver has moved`,
    );
  const record = recordOf(workload);
  if (record instanceof Error) throw record;
  const other = bridgedDriverOf(workload) ?? driver;
  if (other !== driver)
    throw new Error(`${workloadTitle(workload)} has the bridge of ${other}, and a pod can have only one`);
  return record;
}

/** From the record, or else from the newest revision without a bridge. Undefined if there is neither. */
function savedResizer(
  { revisions }: BridgeFacts,
  record: BridgeRecord | undefined,
  choices: Choices,
): SavedResizer | null | undefined {
  if (record?.resizer !== undefined) return record.resizer;
  const { spec } = revisions.find((revision) => !revision.spec.containers.some(isBridge)) ?? {};
  const resizer = spec && findResizer(spec, choices.resizer);
  return spec && (resizer ? saveResizer(spec, resizer) : null);
}

function pluginToRecord(
  { plugin }: BridgeFacts,
  old: BridgeRecord | undefined,
  isNew: boolean,
): BridgeRecord['plugin'] {
  // A guard-only plugin is always the original, whatever an interrupted run recorded: `bridge add` never creates one.
  if (plugin && (isGuardOnly(plugin) || (isNew && !plugin.spec.pods))) return savePlugin(plugin);
  return plugin || old?.plugin !== undefined ? old?.plugin : null;
}

function podsOf(
  { metadata, spec: { selector } }: DriverWorkload,
  { spec }: Template,
  bridge: Container,
  driver: string,
): NonNullable<Plugin['spec']['pods']> {
  const socket = socketOf(bridge);
  const container = socket instanceof Error ? undefined : findDriver(spec, socket.mount.name)?.name;
  return {
    namespace: metadata.namespace,
    selector: { ...selector, matchLabels: { ...selector.matchLabels, [BRIDGE_LABEL]: driver } },
    port: bridgePortOf(bridge),
    ...(container && { container }),
  };
}

function workloadWarnings({ workload, install }: BridgeFacts, bridge: Container): (string | false)[] {
  const { hostNetwork, containers, imagePullSecrets = [] } = workload.spec.template.spec;
  const lacking = install.pullSecrets?.filter((secret) => !imagePullSecrets.some(({ name }) => name === secret)) ?? [];
  return [
    ...managerWarnings(workload),
    hostNetwork === true &&
      `The pod is on the host's network, so the bridge takes port ${bridgePortOf(bridge)} of its node. The pods of csi-expander must be able to reach that port.`,
    lacking.length > 0 &&
      `The install pulls its image with ${lacking.join(', ')}. The driver's pod or its account needs such a pull Secret too.`,
    containers.some(({ name }) => name === 'volumemodifier') &&
      "Container volumemodifier works only while the resizer's Lease is held, and exits without it. Turn it off, or keep the resizer.",
  ];
}

function managerWarnings({ metadata: { ownerReferences, labels = {}, annotations = {} } }: DriverWorkload): string[] {
  const keys = Object.keys({ ...labels, ...annotations }).join(' ');
  const owner = ownerReferences?.find(({ controller }) => controller);
  const manager =
    (owner && `${owner.kind} ${owner.name}`) ||
    (labels['addonmanager.kubernetes.io/mode'] === 'Reconcile' && "The cluster's add-on manager") ||
    (keys.includes('toolkit.fluxcd.io/') && 'Flux') ||
    (keys.includes('argocd.argoproj.io/') && 'Argo CD') ||
    (labels['app.kubernetes.io/managed-by'] === 'Helm' && 'Helm');
  return manager
    ? [`${manager} manages this workload, and may undo the change. "--dry-run -o yaml" prints it as a patch.`]
    : [];
}

interface SecretAccess {
  /** A Role and its binding for each namespace that has such Secrets. */
  objects: Manifest[];
  /** The classes whose Secret depends on the claim, so that no Role can name it. */
  templated: string[];
}

/** The driver's resizer could read a StorageClass's expand Secret. No account of ours can, until a Role allows it. */
function secretAccessFor(driver: string, classes: StorageClass[], installNamespace: string): SecretAccess {
  const secrets = new Map<string, Set<string>>();
  const templated: string[] = [];
  for (const { metadata, parameters = {} } of classes.filter(({ provisioner }) => provisioner === driver)) {
    for (const call of ['controller-expand', 'controller-modify']) {
      // The provisioner takes the plain pair for any call that has none of its own.
      const read = (part: string): string | undefined =>
        parameters[`csi.storage.k8s.io/${call}-secret-${part}`] ?? parameters[`csi.storage.k8s.io/secret-${part}`];
      const [name, namespace] = [read('name'), read('namespace')];
      if (!name || !namespace) continue;
      if (`${name}${namespace}`.includes('${')) templated.push(metadata.name);
      else secrets.set(namespace, new Set(secrets.get(namespace)).add(name));
    }
  }

  const name = `csi-expander-secrets-${driver}`;
  const accounts = ['csi-expander', 'csi-expander-expand'].map((each) => ({ name: each, namespace: installNamespace }));
  const objects = [...secrets].flatMap(([namespace, names]) => {
    const metadata = { name, namespace, labels: { [BRIDGE_LABEL]: driver } };
    return secretRights(metadata, accounts, { resourceNames: [...names].sort(), verbs: ['get'] });
  });
  return { objects, templated: [...new Set(templated)] };
}
