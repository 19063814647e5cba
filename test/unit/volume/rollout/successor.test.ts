import test from 'ava';
import { admits, fitsInPlaceOf } from '../../../../lib/volume/rollout/successor.ts';

const needing = (cpu, fields = {}) => ({ resources: { requests: { cpu }, limits: { memory: '1Gi' } }, ...fields });
const quota = (resource, used, hard) => ({ status: { used: { [resource]: used }, hard: { [resource]: hard } } });
const OLD = { containers: [needing('500m'), needing('250m')] };

const QUOTAS = {
  'a full quota has room for the same pod': [OLD, 'cpu=750m', [quota('cpu', '2', '2')], true],
  'one that was lowered has none': [OLD, 'cpu=750m', [quota('cpu', '2', '1999m')], false],
  'the new pod needs more': [OLD, 'requests.cpu=800m', [quota('requests.cpu', '2', '2')], false],
  'it needs less': [OLD, 'requests.cpu=250m', [quota('requests.cpu', '2500m', '2')], true],
  'limits are counted apart': [OLD, 'limits.memory=2Gi', [quota('limits.memory', '2Gi', '2Gi')], true],
  'a second quota is over too': [OLD, 'pods=1', [quota('pods', '3', '3'), quota('cpu', '2', '1')], false],
  'one on other things may be': [OLD, 'pods=1', [quota('pods', '3', '3'), quota('secrets', '2', '1')], true],
  'an init container needed most': [
    { ...OLD, initContainers: [needing('1')] },
    'cpu=1',
    [quota('cpu', '1', '1')],
    true,
  ],
  'a sidecar and the overhead add to the rest': [
    { ...OLD, initContainers: [needing('100m', { restartPolicy: 'Always' })], overhead: { cpu: '150m' } },
    'cpu=1',
    [quota('cpu', '1', '1')],
    true,
  ],
};

for (const [title, [old, requested, quotas, fits]] of Object.entries(QUOTAS))
  test(`a quota: ${title}`, (t) => t.is(fitsInPlaceOf(old, requested, quotas), fits));

const node = (spec = {}) => ({ metadata: { name: 'b', labels: { zone: 'east' } }, spec });
const inZone = (zone) => [{ matchExpressions: [{ key: 'zone', operator: 'In', values: [zone] }] }];
const TAINTED = node({ taints: [{ key: 'gpu', value: 'yes', effect: 'NoSchedule' }] });
const requiring = (nodeSelectorTerms) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
});

const NODES = {
  'it is free': [node(), {}, [undefined], true],
  'it is cordoned': [node({ unschedulable: true }), {}, [], false],
  'the pod tolerates everything': [node({ unschedulable: true }), { tolerations: [{ operator: 'Exists' }] }, [], true],
  'it is tainted': [TAINTED, { tolerations: [{ key: 'gpu', value: 'no' }] }, [], false],
  'the pod tolerates that': [TAINTED, { tolerations: [{ key: 'gpu', value: 'yes' }] }, [], true],
  'the volumes are in its zone': [node(), {}, [inZone('east'), undefined], true],
  'one is in another': [node(), {}, [inZone('east'), inZone('west')], false],
  'the volume is local to another node': [
    node(),
    {},
    [[{ matchFields: [{ key: 'metadata.name', operator: 'In', values: ['a'] }] }]],
    false,
  ],
  'the pod selects another': [node(), { nodeSelector: { zone: 'west' } }, [], false],
  'it requires one of two zones': [node(), requiring([...inZone('west'), ...inZone('east')]), [], true],
};

for (const [title, [candidate, spec, affinities, isAdmitted]] of Object.entries(NODES))
  test(`a node: ${title}`, (t) => t.is(admits(candidate, spec, affinities), isAdmitted));
