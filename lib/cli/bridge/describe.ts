// A plan, as the lines that a person reads before agreeing to it.
import { dump } from 'js-yaml';
import { certificateObjects } from '../../certs/bridges.ts';
import { bridgeSecret } from '../../certs/names.ts';
import { mergePatch } from '../../kube/merge-patch.ts';
import { keyOf } from '../../kube/objects.ts';
import type { BridgePlan } from './plan.ts';
import { savePlugin } from './plugin.ts';
import { BRIDGE_LABEL, workloadTitle } from './workload.ts';

export function describePlan(plan: BridgePlan): string[] {
  const { driver, workload, issuer } = plan.facts;
  const { namespace } = workload.metadata;
  const secret = `Secret ${keyOf({ namespace, name: bridgeSecret(driver) })}`;
  const certificate = [
    `${secret} holds the bridge's certificate, and is created if it is missing.`,
    ...certificateObjects(issuer, { namespace, driver }).map(
      ({ kind, metadata }) => `${kind} ${keyOf(metadata)} is needed to renew it.`,
    ),
  ];
  const others =
    plan.action === 'remove'
      ? [`${secret} and the Roles created for the bridge are deleted, if there are any.`]
      : [
          ...(plan.secure ? certificate : []),
          ...plan.roles
            .filter(({ kind }) => kind === 'Role')
            .map(({ metadata }) => `Role ${keyOf(metadata)} lets csi-expander read the StorageClasses' Secrets there.`),
        ];
  return [...describeWorkload(plan), ...describePlugin(plan), ...others];
}

function describeWorkload({ facts: { workload }, template: after }: BridgePlan): string[] {
  const before = workload.spec.template;
  if (!mergePatch(before, after)) return [`${workloadTitle(workload)}: its pods stay as they are.`];
  const [had, has] = [before, after].map(({ metadata }) => metadata?.labels?.[BRIDGE_LABEL]);
  return [
    `${workloadTitle(workload)}: its pods restart, with these changes.`,
    ...describeList('container', before.spec.containers, after.spec.containers),
    ...describeList('volume', before.spec.volumes, after.spec.volumes),
    ...(had === has ? [] : [`  ${has ? '+' : '-'} label ${BRIDGE_LABEL}=${has ?? had}`]),
  ];
}

function describeList<T extends { name: string }>(noun: string, before: T[] = [], after: T[] = []): string[] {
  const gone = before.filter(({ name }) => !after.some((item) => item.name === name));
  const changed = after.flatMap(({ name, ...fields }) => {
    const old = before.find((item) => item.name === name);
    const change = old ? mergePatch(old, { name, ...fields }) : fields;
    return change ? [`  ${old ? '~' : '+'} ${noun} ${name}`, ...indented(change, 6)] : [];
  });
  return [...gone.map(({ name }) => `  - ${noun} ${name}`), ...changed];
}

function describePlugin({ facts: { driver, plugin: before }, plugin: after }: BridgePlan): string[] {
  const title = `CSIPlugin ${driver}`;
  if (after === undefined) return before ? [`${title}: it stays as it is.`] : [];
  if (after === null) return [`${title}: it is deleted.`];
  if (!before) return [`${title}: it is created, with this spec.`, ...indented(after.spec, 2)];
  const [was, is] = [savePlugin(before), after].map(({ adopted }) => adopted !== undefined);
  const adoption = was === is ? '' : `, and it is ${is ? 'adopted again' : 'no longer adopted'}`;
  return [`${title}: its spec changes${adoption}.`, ...indented(mergePatch(before.spec, after.spec) ?? {}, 2)];
}

function indented(fields: object, width: number): string[] {
  const lines = dump(fields, { flowLevel: 2, lineWidth: -1, noRefs: true }).trimEnd().split('\n');
  return lines.map((line) => `${' '.repeat(width)}${line}`);
}
