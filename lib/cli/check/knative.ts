// Whether each event can get from its source to its function. Our objects are recognised by target, not by name.
import { listIfServed, type Cluster } from '../../kube/cluster.ts';
import type { Destination, KnativeObject } from '../../kube/knative.ts';
import { keyOf, resource, type NamespacedRef } from '../../kube/objects.ts';
import { command } from '../../util/text.ts';
import { RECONCILE_TYPE } from '../../runtime/cloud-events.ts';
import { hasReadyEndpoint, whyNotReady, type FunctionName } from './workloads.ts';
import { about, REAPPLY, type Finding } from './finding.ts';
import type { Install } from './functions.ts';

type Attributes = Record<string, string>;
export interface Filter {
  exact?: Attributes;
  any?: Filter[];
  all?: Filter[];
  not?: Filter;
}
type Trigger = KnativeObject<{ broker?: string; subscriber?: Destination; filters?: Filter[] }>;
type Source = KnativeObject<{ sink?: Destination; mode?: string; resources?: { kind: string }[] }>;

interface Eventing {
  brokers: KnativeObject<unknown>[];
  triggers: Trigger[];
  pingSources: Source[];
  apiServerSources: Source[];
}

const BROKERS = resource<KnativeObject<unknown>>('eventing.knative.dev/v1', 'Broker');
const TRIGGERS = resource<Trigger>('eventing.knative.dev/v1', 'Trigger');
const PING_SOURCES = resource<Source>('sources.knative.dev/v1', 'PingSource');
const API_SERVER_SOURCES = resource<Source>('sources.knative.dev/v1', 'ApiServerSource');

type Route = [kind: string, type: string, to: FunctionName];
const OWN_ROUTES: Route[] = [
  ['PersistentVolumeClaim', RECONCILE_TYPE, 'expand'],
  ['VolumeSize', RECONCILE_TYPE, 'rollout'],
];
const [RESOURCE, REFERENCE] = ['dev.knative.apiserver.resource', 'dev.knative.apiserver.ref'];
const API_SERVER_ROUTES: Route[] = [
  ['PersistentVolumeClaim', `${RESOURCE}.update`, 'expand'],
  ['VolumeAttachment', `${RESOURCE}.delete`, 'expand'],
  ['CSIPlugin', `${RESOURCE}.update`, 'expand'],
  ['CSIPlugin', `${RESOURCE}.update`, 'health'],
  ['VolumeSize', `${RESOURCE}.update`, 'rollout'],
  ['PersistentVolumeClaim', `${RESOURCE}.add`, 'rollout'],
  ['StatefulSet', `${REFERENCE}.update`, 'rollout'],
];
/** The component without-pods removes both of its ends. */
const POD_ROUTE: Route = ['Pod', `${REFERENCE}.delete`, 'expand'];

/** These start a function that is at zero, and a Service stays Ready without them. */
const SERVING = ['activator-service', 'autoscaler'].map((name) => ({ namespace: 'knative-serving', name }));

/** Reports nothing for an install without Knative Services. */
export async function checkKnative(cluster: Cluster, install: Install): Promise<Finding[]> {
  const { namespace, workloads } = install;
  if (!workloads.some(({ kind }) => kind === 'ksvc')) return [];
  const [brokers, triggers, pingSources, apiServerSources] = await Promise.all([
    listIfServed(cluster, BROKERS, namespace),
    listIfServed(cluster, TRIGGERS, namespace),
    listIfServed(cluster, PING_SOURCES, namespace),
    listIfServed(cluster, API_SERVER_SOURCES, namespace),
  ]);
  const ours = selectOurs(install, { brokers, triggers, pingSources, apiServerSources });
  const problems = judgeEventing(install, ours);

  // A Broker's status follows these endpoints only while its controller runs, and never follows the dispatcher's.
  for (const service of [...ours.brokers.flatMap(dataPlaneOf), ...SERVING]) {
    if ((await hasReadyEndpoint(cluster, service)) !== false) continue;
    const look = command`kubectl get pods -n ${service.namespace}`;
    const message = `Service ${keyOf(service)} has no ready pod, so no event gets through the Broker to a function. See: ${look}`;
    problems.push(about('Knative').failed(message));
  }
  if (problems.length > 0) return problems;
  return [about('Knative').ok('The Broker, the Triggers and the sources are Ready, and lead to each function.')];
}

/** The Services of the channel-based Broker, which are beside its ingress. */
function dataPlaneOf({ status }: KnativeObject<unknown>): NamespacedRef[] {
  const [, ingress, namespace] = /^https?:\/\/([^./]+)\.([^./]+)\.svc\b/.exec(status?.address?.url ?? '') ?? [];
  if (!ingress || !namespace) return [];
  const names = ingress === 'broker-ingress' ? [ingress, 'imc-dispatcher', 'broker-filter'] : [ingress];
  return names.map((name) => ({ namespace, name }));
}

function functionsAt({ workloads }: Install, { ref }: Destination = {}): FunctionName[] {
  const isIt = ref?.kind === 'Service';
  return workloads.find(({ kind, name }) => isIt && kind === 'ksvc' && name === ref.name)?.functions ?? [];
}

const brokersOf = (triggers: Trigger[]): string[] => [
  ...new Set(triggers.map(({ spec }) => spec?.broker ?? 'default')),
];

/** The namespace may hold other people's objects too. */
function selectOurs(install: Install, all: Eventing): Eventing {
  const triggers = all.triggers.filter(({ spec }) => functionsAt(install, spec?.subscriber).length > 0);
  const names = brokersOf(triggers);
  return {
    triggers,
    brokers: all.brokers.filter(({ metadata }) => names.includes(metadata.name)),
    pingSources: all.pingSources.filter(({ spec }) => functionsAt(install, spec?.sink).length > 0),
    apiServerSources: all.apiServerSources.filter(({ spec }) => names.includes(spec?.sink?.ref?.name ?? '')),
  };
}

function judgeEventing(install: Install, ours: Eventing): Finding[] {
  const { namespace } = install;
  const kinds = {
    Broker: ours.brokers,
    Trigger: ours.triggers,
    PingSource: ours.pingSources,
    ApiServerSource: ours.apiServerSources,
  };
  const unready = Object.entries(kinds).flatMap(([kind, objects]) =>
    objects.flatMap((object) => {
      const cause = whyNotReady(object);
      const look = command`kubectl describe ${kind.toLowerCase()} ${object.metadata.name} -n ${namespace}`;
      return cause ? about(`${kind} ${keyOf(object.metadata)}`).failed(`${cause} See: ${look}`) : [];
    }),
  );
  const missing = [...new Set(findMissing(install, ours))].map((what) =>
    about('Knative').failed(`${what} ${REAPPLY}.`),
  );
  if (!hasOwnSource(install) || ours.apiServerSources.length === 0) return [...unready, ...missing];
  const message = `Both csi-expander's ContainerSource and ApiServerSources send events to the functions, which keeps them from scaling to zero. Delete one of the two: see docs/knative.md#switch-between-them.`;
  return [...unready, ...missing, about('Knative').warning(message)];
}

const hasOwnSource = ({ workloads }: Install): boolean =>
  workloads.some(({ functions }) => functions.includes('source'));

function* findMissing(
  install: Install,
  { brokers, triggers, pingSources, apiServerSources }: Eventing,
): Generator<string> {
  const served = install.workloads.flatMap(({ kind, functions }) => (kind === 'ksvc' ? functions : []));
  if (!install.workloads.some(({ functions }) => functions.includes('admit'))) yield 'No Service runs admit.';
  for (const name of brokersOf(triggers))
    if (!brokers.some(({ metadata }) => metadata.name === name)) yield `Broker ${name} is missing.`;

  const isOwn = hasOwnSource(install);
  if (!isOwn && apiServerSources.length === 0) {
    yield 'No source sends events: there is neither a ContainerSource that runs "serve source" nor an ApiServerSource.';
    return;
  }

  // A sink that is given as an address cannot be compared.
  const sinks = install.workloads.flatMap(({ functions, sink }) => (functions.includes('source') && sink?.ref) || []);
  for (const name of sinks.length > 0 ? brokersOf(triggers) : [])
    if (!sinks.some((sink) => sink.kind === BROKERS.kind && sink.name === name))
      yield `The ContainerSource's sink is not Broker ${name}, which the Triggers are on.`;

  // Our own source sends the sweeps too.
  const pinged: FunctionName[] = ['health', 'usage', ...(isOwn ? [] : (['expand', 'rollout'] as const))];
  for (const name of pinged.filter((each) => served.includes(each)))
    if (!pingSources.some(({ spec }) => functionsAt(install, spec?.sink).includes(name)))
      yield `No PingSource calls ${name}.`;

  const isSent = ([kind, type]: Route): boolean =>
    isOwn ||
    apiServerSources.some(
      ({ spec }) =>
        type.startsWith(spec?.mode === 'Resource' ? RESOURCE : REFERENCE) &&
        spec?.resources?.some((each) => each.kind === kind),
    );
  const isDelivered = ([kind, type, to]: Route): boolean =>
    triggers.some(
      ({ spec }) =>
        functionsAt(install, spec?.subscriber).includes(to) && passesFilter({ all: spec?.filters }, { kind, type }),
    );
  const podRoutes = isSent(POD_ROUTE) || isDelivered(POD_ROUTE) ? [POD_ROUTE] : [];
  for (const route of isOwn ? OWN_ROUTES : [...API_SERVER_ROUTES, ...podRoutes]) {
    const [kind, , to] = route;
    if (!served.includes(to)) continue;
    if (!isSent(route)) yield `No ApiServerSource sends the changes of a ${kind}.`;
    if (!isDelivered(route)) yield `No Trigger delivers the events of a ${kind} to ${to}.`;
  }
}

/** Whether an event passes a Trigger's filter. Dialects that our manifests do not use always pass. */
export function passesFilter({ exact = {}, all = [], any, not }: Filter, event: Attributes): boolean {
  return (
    Object.entries(exact).every(([name, value]) => event[name] === value) &&
    all.every((filter) => passesFilter(filter, event)) &&
    (any?.some((filter) => passesFilter(filter, event)) ?? true) &&
    !(not?.exact && passesFilter(not, event))
  );
}
