import test from 'ava';
import { selectionOf } from '../../../../lib/volume/rollout/target.ts';
import { claim } from '../../../support/replicas.ts';

const NAMES = ['data-db-0', 'data-db-1', 'data-db-9', 'wal-db-0', 'data-db-old-0', 'data-db-01', 'shared', 'logs'];

function workload({ templates = [], volumes = {}, ...spec }) {
  const named = Object.entries(volumes).map(([name, claimName]) => ({ name, persistentVolumeClaim: { claimName } }));
  const volumeClaimTemplates = templates.map((name) => ({ metadata: { name } }));
  return { metadata: { name: 'db' }, spec: { volumeClaimTemplates, template: { spec: { volumes: named } }, ...spec } };
}

const ROWS = {
  'one template': [{}, { templates: ['data'], replicas: 2 }, /^data-db-0,data-db-1 of data-db-0,data-db-1,data-db-9$/],
  'ordinals that start later': [{}, { templates: ['data'], ordinals: { start: 9 } }, /^data-db-9 of/],
  'a chosen template': [{ template: 'wal' }, { templates: ['data', 'wal'] }, /^wal-db-0 of wal-db-0$/],
  'two templates': [{}, { templates: ['data', 'wal'] }, /several volumeClaimTemplates.*data, wal/],
  'a template that it lacks': [{ template: 'wall' }, { templates: ['wal'] }, /no volumeClaimTemplate "wall"/],
  'no template, and one claim': [{}, { volumes: { data: 'shared' } }, /^shared of shared$/],
  'no claim at all': [{}, {}, /its pods name no claim/],
  'two billion replicas': [{}, { templates: ['data'], replicas: 2e9 }, /more than 5000 replicas/],
  'a Deployment with two claims': [{ kind: 'Deployment' }, { volumes: { a: 'shared', b: 'logs' } }, /several.*a, b/],
  'one of them': [{ kind: 'Deployment', template: 'b' }, { volumes: { a: 'shared', b: 'logs' } }, /^logs of logs$/],
} as const;

for (const [title, [target, spec, expected]] of Object.entries(ROWS)) {
  test(title, (t) => {
    const found = selectionOf('shop', { kind: 'StatefulSet', name: 'db', ...target }, workload(spec));
    const included = () => NAMES.filter((name) => found.includes(claim({ name })));
    t.regex(found.message ?? `${found.expected.join()} of ${included().join()}`, expected);
  });
}

test('a selector chooses claims as Kubernetes would', (t) => {
  const chooses = (selector) =>
    selectionOf('shop', { kind: 'PersistentVolumeClaim', selector }).includes(
      claim({ metadata: { labels: { app: 'db' } } }),
    );
  const expression = (key, operator, values?) => chooses({ matchExpressions: [{ key, operator, values }] });
  t.deepEqual(
    [chooses({ matchLabels: { app: 'db' } }), chooses({ matchLabels: { app: 'db', a: 'b' } })],
    [true, false],
  );
  t.deepEqual([expression('app', 'In', ['db']), expression('app', 'NotIn', ['db'])], [true, false]);
  t.deepEqual([expression('tier', 'NotIn', ['db']), expression('tier', 'In', ['db'])], [true, false]);
  t.deepEqual([expression('app', 'Exists'), expression('constructor', 'Exists')], [true, false]);
  t.deepEqual([expression('tier', 'DoesNotExist'), expression('app', 'DoesNotExist')], [true, false]);
});
