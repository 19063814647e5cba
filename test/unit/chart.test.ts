import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { load, loadAll } from 'js-yaml';
import { findBinaries } from '../../lab/binaries.ts';
import { runProgram, succeeded } from '../../lab/program.ts';
import { packageVersion } from '../../lib/util/package.ts';
import { CHART, helmOf, HELMS } from '../support/helm.ts';
import { kustomize } from '../support/kustomize.ts';
import { newFolder, testWith } from '../support/lab.ts';

const withHelm = testWith(...Object.values(HELMS));
const IMAGE = { repository: 'example.com/expander', tag: 'v1' };
const ADVICE = 'Run "npm run chart". Workloads are changed by hand, in manifests/chart/templates.';
const BARE = { certificates: { provider: 'command' }, adoption: { enabled: false } };

let binaries;
const tools = {
  kubectl: async (args) => runProgram((await (binaries ??= findBinaries(console.error))).kubectl, args),
};

function template(t, values, { helm = 'HELM4_BIN', namespace = 'csi-expander', flags = [] } = {}) {
  const folder = newFolder(t);
  const file = join(folder, 'values.json');
  writeFileSync(file, JSON.stringify({ image: IMAGE, ...values }));
  return helmOf(helm, folder)('template', 'any', CHART, `--namespace=${namespace}`, `--values=${file}`, ...flags);
}

const render = async (t, values, options?) => loadAll(succeeded(await template(t, values, options))).filter(Boolean);
const isForUninstall = ({ metadata }) => metadata.name === 'csi-expander-uninstall';
const podsOf = (objects) => objects.flatMap(({ spec }) => spec?.template ?? []);
const nameOf = ({ kind, metadata }) => `${kind}/${metadata.name}`;
/** kustomize adds empty lines when it rewrites a folded CEL expression, and leaves a list that a patch has emptied. */
const normalize = (objects) =>
  JSON.parse(JSON.stringify(objects).replaceAll(/(\\n)+/g, '\\n'), (_, value) =>
    Array.isArray(value) && value.length === 0 ? undefined : value,
  );

/** What kustomize renders, with the differences that are meant. */
async function expected(t, resources, components) {
  const images = [{ name: 'csi-expander', newName: IMAGE.repository, newTag: IMAGE.tag }];
  const objects = await kustomize(t, tools, resources, { components, images });
  for (const { kind, metadata } of objects)
    if (kind === 'CustomResourceDefinition') metadata.annotations = { 'helm.sh/resource-policy': 'keep' };
  return normalize(objects.filter(({ kind }) => kind !== 'Namespace'));
}

const INSTALLS = {
  standalone: { values: {}, resources: ['manifests', 'manifests/standalone'], usage: 'manifests/usage' },
  Knative: { values: { knative: { enabled: true } }, resources: ['knative'], usage: 'knative/usage' },
};
const PARTS = {
  certificates: { certificates: { provider: 'managed' } },
  adoption: { adoption: { enabled: true } },
  'cert-manager': { certificates: { provider: 'cert-manager' } },
  'operator-restarts': { operatorRestarts: { enabled: true } },
  prometheus: { prometheus: { enabled: true } },
  usage: { usage: { enabled: true } },
};
const NEARLY_ALL = ['certificates', 'adoption', 'prometheus', 'usage'];
const CHOICES = [[], ...Object.keys(PARTS).map((part) => [part]), NEARLY_ALL];
const valuesOf = (parts) => Object.assign({}, BARE, ...parts.map((part) => PARTS[part]));

for (const [name, install] of Object.entries(INSTALLS)) {
  for (const parts of CHOICES) {
    withHelm(`${name}, with ${parts.join(', ') || 'no option'}: the chart renders what kustomize does`, async (t) => {
      const resources = [...install.resources, ...(parts.includes('usage') ? [install.usage] : [])];
      const components = parts.filter((part) => part !== 'usage').map((part) => `manifests/${part}`);
      const wanted = await expected(t, resources, components);
      for (const helm of parts === NEARLY_ALL ? Object.values(HELMS) : [HELMS['Helm 4']]) {
        const objects = await render(t, { ...valuesOf(parts), ...install.values }, { helm });
        const rendered = normalize(objects.filter((each) => !isForUninstall(each)));
        t.deepEqual(rendered.map(nameOf).sort(), wanted.map(nameOf).sort(), ADVICE);
        for (const each of rendered)
          t.deepEqual(
            each,
            wanted.find((other) => nameOf(other) === nameOf(each)),
            `${nameOf(each)}: ${ADVICE}`,
          );
      }
    });
  }

  withHelm(`${name}: every mention of the namespace follows the release's, even one of digits`, async (t) => {
    const move = (parts) => render(t, { ...valuesOf(parts), ...install.values }, { namespace: '2024' });
    const objects = [...(await move(NEARLY_ALL)), ...(await move(['cert-manager']))];
    const text = JSON.stringify(objects);
    t.notRegex(text, /namespace\W{1,8}csi-expander["'\\]|[":]csi-expander[/:]|\.csi-expander\.svc|-n csi-expander/i);
    t.deepEqual(
      new Set(objects.flatMap(({ metadata }) => metadata.namespace ?? [])),
      new Set(['2024', 'cert-manager']),
    );
    t.regex(text, /"2024\/csi-expander-webhook"/);
    t.regex(text, /"csi-expander-webhook\.2024\.svc"/);
    t.regex(text, /request\.namespace == '2024'/);
  });

  withHelm(`${name}: the values for pods reach every one, and the uninstall's`, async (t) => {
    const fields = {
      nodeSelector: { pool: 'system' },
      tolerations: [{ key: 'system', operator: 'Exists' }],
      affinity: { nodeAffinity: {} },
      priorityClassName: 'high',
    };
    const resources = { requests: { cpu: '1', memory: '1Gi' }, limits: { memory: '2Gi' } };
    const [imagePullSecrets, digest] = [[{ name: 'mine' }], `sha256:${'0'.repeat(64)}`];
    const objects = await render(t, {
      ...fields,
      knative: { ...install.values.knative, allowedPodFields: Object.keys(fields) },
      image: { ...IMAGE, digest, pullPolicy: 'Always' },
      imagePullSecrets,
      resources,
      usage: { enabled: true, kubeletInsecureTls: true },
      podLabels: { team: 'storage', 'app.kubernetes.io/name': 'lost' },
      podAnnotations: { note: 'true' },
      extraArgs: { run: ['--workers=8'], expand: ['--workers=8'] },
    });
    const pods = podsOf(objects);
    t.is(pods.length, name === 'Knative' ? 7 : 2);
    for (const { metadata, spec } of pods) {
      t.like(metadata.labels, { team: 'storage', 'app.kubernetes.io/name': 'csi-expander' });
      t.like(metadata.annotations, { note: 'true' });
      t.deepEqual(spec, { ...spec, ...fields, imagePullSecrets });
      t.like(spec.containers[0], { image: `${IMAGE.repository}@${digest}`, imagePullPolicy: 'Always', resources });
    }
    const having = (flag) => pods.map(({ spec }) => spec.containers[0]).filter(({ args }) => args.includes(flag));
    t.deepEqual(
      [...having('--workers=8'), ...having('--kubelet-insecure-tls')].map((container) => container.name),
      name === 'Knative' ? ['expand', 'usage'] : ['csi-expander', 'csi-expander'],
    );
  });
}

withHelm('it renders the same each time, and by default manages certificates and adopts drivers', async (t) => {
  const [first, second] = await Promise.all([template(t, {}), template(t, valuesOf(['certificates', 'adoption']))]);
  t.is(succeeded(first), succeeded(second));
});

withHelm("the uninstall's role goes with the release, and its binding is only a hook", async (t) => {
  const objects = (await render(t, {})).filter(isForUninstall);
  t.deepEqual(Object.fromEntries(objects.map(({ kind, metadata }) => [kind, metadata.annotations?.['helm.sh/hook']])), {
    ClusterRole: undefined,
    ClusterRoleBinding: 'pre-delete',
    Job: 'pre-delete',
    ServiceAccount: 'pre-delete',
  });
});

withHelm('monitors take labels, and the budget, the NetworkPolicy and the uninstall their values', async (t) => {
  const kinds = (objects, pattern) => objects.filter(({ kind }) => pattern.test(kind));
  const labels = { release: 'kube-prometheus-stack' };
  const objects = await render(t, {
    image: { ...IMAGE, tag: 20260101 },
    prometheus: { enabled: true, labels },
    podDisruptionBudget: { minAvailable: '50%' },
    uninstall: { ignoreLaggingTemplates: true },
  });
  t.like(kinds(objects, /PodMonitor|PrometheusRule/), [{ metadata: { labels } }, { metadata: { labels } }]);
  t.like(kinds(objects, /Budget/), [{ spec: { minAvailable: '50%' } }]);
  t.like(podsOf(kinds(objects, /Job/))[0].spec.containers[0], {
    image: `${IMAGE.repository}:20260101`,
    args: ['prepare-uninstall', '--ignore-lagging-templates'],
  });
  t.deepEqual(kinds(await render(t, { replicas: 1, networkPolicy: { enabled: false } }), /Budget|NetworkPolicy/), []);
});

for (const [what, values, message] of [
  ['no image', { image: {} }, /no image is set: pass --set image\.repository=/],
  ['a misspelt value', { toleration: [] }, /toleration/],
  ['an unknown provider', { certificates: { provider: 'vault' } }, /provider.*managed.*cert-manager.*command/],
  [
    'a field that Knative does not allow',
    { knative: { enabled: true }, priorityClassName: 'high' },
    /kubernetes\.podspec-priorityclassname.*add priorityClassName to knative\.allowedPodFields/,
  ],
] as const) {
  withHelm(`${what} is refused, with the cause`, async (t) => {
    for (const helm of Object.values(HELMS)) {
      const { code, stderr } = await template(t, values, { helm });
      t.is(code, 1);
      t.regex(stderr, message);
    }
  });
}

test("the chart has the package's version", (t) => {
  const version = packageVersion();
  t.like(load(readFileSync(join(CHART, 'Chart.yaml'), 'utf8')), { version, appVersion: version });
});

for (const [version, components] of Object.entries({ v1beta1: [], v1: ['manifests/mutating-policy/v1'] })) {
  withHelm(
    `where ${version} has mutating policies, the chart adds them as kustomize does, and keeps them`,
    async (t) => {
      const served = `--api-versions=admissionregistration.k8s.io/${version}/MutatingAdmissionPolicy`;
      const policies = (await render(t, {}, { flags: [served] })).filter(({ kind }) =>
        kind.startsWith('MutatingAdmissionPolicy'),
      );
      const wanted = await kustomize(t, tools, ['manifests/mutating-policy'], { components });
      for (const { metadata } of wanted) metadata.annotations = { 'helm.sh/resource-policy': 'keep' };
      const sorted = (objects) => normalize(objects).sort((a, b) => nameOf(a).localeCompare(nameOf(b)));
      t.deepEqual(sorted(policies), sorted(wanted), ADVICE);
      t.is(policies[0].apiVersion, `admissionregistration.k8s.io/${version}`);
    },
  );
}
