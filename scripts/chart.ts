// `npm run chart`: copies into the chart all that it shares with the kustomize folders, which are the source.
// Workloads and whatever a component patches are written by hand. test/unit/chart.test.ts compares the results.
import { mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { load } from 'js-yaml';
import { packageFile, packageVersion } from '../lib/util/package.ts';

interface Manifest {
  kind: string;
  spec?: { template?: unknown };
}

/** Each folder, and when the chart installs it. A file belongs to the first that reaches it. */
const FOLDERS: [folder: string, condition?: string][] = [
  ['manifests'],
  ['manifests/certificates', 'eq .Values.certificates.provider "managed"'],
  ['manifests/cert-manager', 'eq .Values.certificates.provider "cert-manager"'],
  ['manifests/adoption', '.Values.adoption.enabled'],
  ['manifests/operator-restarts', '.Values.operatorRestarts.enabled'],
  ['manifests/mutating-policy', 'include "csi-expander.mutatingPolicyVersion" .'],
  ['manifests/usage', '.Values.usage.enabled'],
  ['manifests/prometheus', '.Values.prometheus.enabled'],
  ['knative', '.Values.knative.enabled'],
  ['knative/usage', 'and .Values.knative.enabled .Values.usage.enabled'],
];

/** The Namespace is the user's, and the budget has values of its own. */
const NOT_SHARED = ['Namespace', 'PodDisruptionBudget'];
const CONDITIONS: Record<string, string> = { NetworkPolicy: '.Values.networkPolicy.enabled' };

/** By kind, the template in _helpers.tpl that adds to an object's metadata. */
const METADATA: Record<string, string> = {
  CustomResourceDefinition: 'csi-expander.keep',
  MutatingAdmissionPolicy: 'csi-expander.keep',
  MutatingAdmissionPolicyBinding: 'csi-expander.keep',
  ValidatingWebhookConfiguration: 'csi-expander.injectAuthority',
  MutatingWebhookConfiguration: 'csi-expander.injectAuthority',
  PodMonitor: 'csi-expander.monitorLabels',
  PrometheusRule: 'csi-expander.monitorLabels',
};

const REPLACEMENTS: [RegExp, string][] = [
  // The alerts have templates of their own, which are for Prometheus.
  [/\{\{.*?\}\}/g, '{{`$&`}}'],
  [/(?<=namespace: )csi-expander(?![\w.-])/g, '{{ quote .Release.Namespace }}'],
  [/(?<=namespace == '|serviceaccount:)csi-expander(?=['/:])/g, '{{ .Release.Namespace }}'],
  [/(?<=\.)csi-expander(?=\.svc)/g, '{{ .Release.Namespace }}'],
  [/(?<=^apiVersion: )admissionregistration\S+v1beta1$/gm, '{{ include "csi-expander.mutatingPolicyVersion" . }}'],
  [/(?<=namespace: )cert-manager$/gm, '{{ quote .Values.certificates.certManagerNamespace }}'],
];

const CHART = 'manifests/chart';
const GENERATED = `${CHART}/templates/generated`;

const read = (file: string): string => readFileSync(packageFile(file), 'utf8');
const when = (condition: string | undefined, text: string): string =>
  condition ? `{{- if ${condition} }}\n${text}{{- end }}\n` : text;

function filesOf(path: string): string[] {
  if (statSync(packageFile(path)).isFile()) return [path];
  const { resources = [] } = load(read(join(path, 'kustomization.yaml'))) as { resources?: string[] };
  return resources.flatMap((resource) => filesOf(join(path, resource)));
}

/** Whether the chart has the object as it is. */
function isShared({ kind, spec }: Manifest): boolean {
  return !NOT_SHARED.includes(kind) && !spec?.template;
}

/** It works on the text, so that the chart keeps the comments. */
function templateOf(document: string): string {
  const { kind } = load(document) as Manifest;
  let text = REPLACEMENTS.reduce((result, [pattern, replacement]) => result.replace(pattern, replacement), document);
  if (METADATA[kind]) text = text.replace(/^metadata:\n/m, `$&  {{- include "${METADATA[kind]}" . | nindent 2 }}\n`);
  return when(CONDITIONS[kind], `---\n${text}`);
}

function write(file: string, text: string): void {
  mkdirSync(dirname(packageFile(file)), { recursive: true });
  writeFileSync(packageFile(file), text);
}

rmSync(packageFile(GENERATED), { recursive: true, force: true });
const seen = new Set<string>();
for (const [folder, condition] of FOLDERS) {
  for (const file of filesOf(folder).filter((each) => !seen.has(each))) {
    seen.add(file);
    const documents = read(file).split(/^---\n/m);
    const body = documents
      .filter((each) => isShared(load(each) as Manifest))
      .map(templateOf)
      .join('');
    const header = `{{/* Generated from ${file} by "npm run chart". Do not edit. */}}\n`;
    if (body) write(join(GENERATED, file.replace(/^manifests\//, '')), header + when(condition, body));
  }
}
write(
  `${CHART}/Chart.yaml`,
  read(`${CHART}/Chart.yaml`).replace(/^(version|appVersion): .*/gm, `$1: ${packageVersion()}`),
);
