import type { MethodDefinition, ServiceDefinition } from '@grpc/grpc-js';
import { fromJSON, type PackageDefinition } from '@grpc/proto-loader';
import protobuf from 'protobufjs';
import { readPackageFile } from '../util/package.ts';

type Nothing = Record<string, never>;
type Capability = { type: string | number };
type OfVolume = { volumeId: string; secrets: Record<string, string> };

export type AccessMode =
  | 'SINGLE_NODE_WRITER'
  | 'SINGLE_NODE_SINGLE_WRITER'
  | 'SINGLE_NODE_MULTI_WRITER'
  | 'MULTI_NODE_READER_ONLY'
  | 'MULTI_NODE_MULTI_WRITER';

export interface VolumeCapability {
  block?: Nothing;
  mount?: { fsType: string; mountFlags: string[] };
  accessMode: { mode: AccessMode };
}

/** The messages of proto/csi.proto as the loader presents them. 64-bit numbers are decimal strings. */
interface Methods {
  GetPluginInfo(request: Nothing): { name: string; vendorVersion: string };
  GetPluginCapabilities(request: Nothing): { capabilities: { service?: Capability; volumeExpansion?: Capability }[] };
  Probe(request: Nothing): { ready: { value: boolean } | null };
  ControllerGetCapabilities(request: Nothing): { capabilities: { rpc?: Capability }[] };
  ControllerExpandVolume(
    request: OfVolume & { capacityRange: { requiredBytes: string }; volumeCapability: VolumeCapability },
  ): { capacityBytes: string; nodeExpansionRequired: boolean };
  ControllerModifyVolume(request: OfVolume & { mutableParameters: Record<string, string> }): Nothing;
  NodeGetCapabilities(request: Nothing): { capabilities: { rpc?: Capability }[] };
}

export type CsiMethod = keyof Methods;
export type RequestOf<M extends CsiMethod> = Parameters<Methods[M]>[0];
export type ResponseOf<M extends CsiMethod> = ReturnType<Methods[M]>;

export const SERVICES = ['Identity', 'Controller', 'Node'] as const;

let loaded: PackageDefinition | undefined;

/** From its text, because the loader opens only real files. */
function loadProtocol(): PackageDefinition {
  const { root, imports = [] } = protobuf.parse(readPackageFile('proto/csi.proto').toString());
  for (const file of imports) root.addJSON(protobuf.common.get(file)?.nested ?? {});
  // Without `defaults`, "ready: false" would look like an absent answer, which means ready.
  return fromJSON(root.toJSON(), { longs: String, enums: String, defaults: true });
}

export function serviceDefinition(service: (typeof SERVICES)[number]): ServiceDefinition {
  loaded ??= loadProtocol();
  return loaded[`csi.v1.${service}`] as ServiceDefinition;
}

export function methodDefinition<M extends CsiMethod>(method: M): MethodDefinition<RequestOf<M>, ResponseOf<M>> {
  const definition = SERVICES.map((service) => serviceDefinition(service)[method]).find(Boolean);
  if (!definition) throw new Error(`proto/csi.proto does not define ${method}`);
  return definition;
}
