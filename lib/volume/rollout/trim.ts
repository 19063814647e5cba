// A tenant chooses how big its objects are, so a snapshot keeps only what the rules read.
import type { V1LabelSelector } from '@kubernetes/client-node';
import {
  CONFIRM_ANNOTATION,
  EDIT_ANNOTATION,
  FOR_WISH_LABEL,
  SPARED_ANNOTATION,
  TURN_ANNOTATION,
  WANTED_SIZE_ANNOTATION,
} from '../../api/names.ts';
import type { VolumeOperation } from '../../api/volume-operation.ts';
import type { VolumeSize } from '../../api/volume-size.ts';
import { OUR_REQUEST, ownsRequest, terraformsEntryOf } from '../../kube/field-manager.ts';
import { PODS, type Claim, type Deployment, type Pod, type StatefulSet } from '../../kube/objects.ts';
import { slimClaim } from '../indexes.ts';
import { controllerOf } from '../stateful-set.ts';
import { RELEASE_ANNOTATION } from './application.ts';
import { AUTO_UNSEAL_VARIABLE, POD_ANNOTATIONS, SAFE_TO_EVICT } from './workload.ts';

type Strings = Record<string, string>;
type PodSpec = NonNullable<Pod['spec']>;

const LONGEST_VALUE = 4096;
const WORKLOAD_ANNOTATIONS = new Set([
  WANTED_SIZE_ANNOTATION,
  EDIT_ANNOTATION,
  CONFIRM_ANNOTATION,
  RELEASE_ANNOTATION,
  SAFE_TO_EVICT,
]);

export function labelKeysOf({ matchLabels = {}, matchExpressions = [] }: V1LabelSelector = {}): string[] {
  return [...Object.keys(matchLabels), ...matchExpressions.map(({ key }) => key)];
}

export function trimVolumeSize({ metadata, spec, status }: VolumeSize): VolumeSize {
  const labels = only(metadata.labels, new Set([FOR_WISH_LABEL]));
  const annotations = only(metadata.annotations, new Set([CONFIRM_ANNOTATION]));
  return { metadata: { ...trimMetadata(metadata), labels, annotations }, spec, status };
}

export function trimOperation({ metadata, spec, status }: VolumeOperation): VolumeOperation {
  return { metadata: { ...trimMetadata(metadata), finalizers: metadata.finalizers }, spec, status };
}

export function trimClaim(claim: Claim, labelKeys: Set<string>): Claim {
  const slim = slimClaim(claim);
  const { annotations, ownerReferences = [] } = slim.metadata;
  const controller = controllerOf(claim);
  const metadata = {
    ...slim.metadata,
    labels: only(claim.metadata.labels, labelKeys),
    annotations: { ...annotations, ...only(claim.metadata.annotations, new Set([TURN_ANNOTATION])) },
    ownerReferences: controller && controller.kind !== PODS.kind ? [...ownerReferences, controller] : ownerReferences,
    managedFields: [ownsRequest(claim) ? OUR_REQUEST : [], terraformsEntryOf(claim) ?? []].flat(),
  };
  const storage = claim.spec?.resources?.limits?.storage;
  const resources = { ...slim.spec?.resources, limits: storage === undefined ? undefined : { storage } };
  return { ...slim, metadata, spec: { ...slim.spec, resources } };
}

export function trimPod({ metadata, spec, status }: Pod, labelKeys: Set<string>): Pod {
  const labels = only(metadata.labels, labelKeys);
  const annotations = only(metadata.annotations, new Set([SPARED_ANNOTATION, ...POD_ANNOTATIONS]));
  const volumes = spec?.volumes?.flatMap(({ name, persistentVolumeClaim, ephemeral }) =>
    persistentVolumeClaim || ephemeral ? { name, persistentVolumeClaim, ephemeral: ephemeral && {} } : [],
  );
  const { nodeName, schedulingGates, readinessGates } = spec ?? {};
  const { phase, conditions, containerStatuses, initContainerStatuses } = status ?? {};
  return {
    metadata: { ...trimMetadata(metadata), labels, annotations },
    spec: { ...trimContainers(spec), nodeName, schedulingGates, readinessGates, volumes },
    status: { phase, conditions, containerStatuses, initContainerStatuses },
  };
}

export function trimWorkload<T extends StatefulSet | Deployment>(workload: T, labelKeys: Set<string>): T {
  const { metadata: podMetadata, spec: podSpec } = workload.spec?.template ?? {};
  const volumes = podSpec?.volumes?.filter((volume) => volume.persistentVolumeClaim);
  const template = {
    metadata: { labels: only(podMetadata?.labels, labelKeys) },
    spec: { ...trimContainers(podSpec), nodeName: podSpec?.nodeName, volumes },
  };
  const volumeClaimTemplates = (workload as StatefulSet).spec?.volumeClaimTemplates?.map(({ metadata, spec }) => ({
    metadata: { name: metadata?.name },
    spec: { resources: { requests: { storage: spec?.resources?.requests?.storage } } },
  }));
  const annotations = only(workload.metadata.annotations, WORKLOAD_ANNOTATIONS);
  const labels = only(workload.metadata.labels, labelKeys);
  const spec = { ...workload.spec, selector: {}, template, volumeClaimTemplates };
  return { ...workload, metadata: { ...trimMetadata(workload.metadata), labels, annotations }, spec };
}

function trimContainers(spec: Pod['spec']): Pick<PodSpec, 'containers' | 'initContainers'> {
  const trim = (container: PodSpec['containers'][number]): PodSpec['containers'][number] => ({
    name: container.name,
    image: container.image?.slice(0, LONGEST_VALUE),
    restartPolicy: container.restartPolicy,
    readinessProbe: container.readinessProbe && {},
    volumeMounts: container.volumeMounts?.map(({ name }) => ({ name, mountPath: '' })),
    volumeDevices: container.volumeDevices?.map(({ name }) => ({ name, devicePath: '' })),
    env: container.env?.flatMap(({ name }) => (AUTO_UNSEAL_VARIABLE.test(name) ? { name } : [])),
  });
  return { containers: spec?.containers.map(trim) ?? [], initContainers: spec?.initContainers?.map(trim) };
}

function trimMetadata(metadata: Pod['metadata']): Pod['metadata'] {
  const { name, namespace, uid, resourceVersion, creationTimestamp, deletionTimestamp, generation } = metadata;
  const owner = controllerOf({ metadata }) ?? metadata.ownerReferences?.[0];
  const ownerReferences = owner && [owner];
  return { name, namespace, uid, resourceVersion, creationTimestamp, deletionTimestamp, generation, ownerReferences };
}

function only(values: Strings | undefined, keys: Set<string>): Strings {
  const entries = Object.entries(values ?? {});
  return Object.fromEntries(entries.filter(([key, value]) => keys.has(key) && value.length < LONGEST_VALUE));
}
