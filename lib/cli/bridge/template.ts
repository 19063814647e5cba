// The change to a driver's pod template, and its reverse.
import { posix } from 'node:path';
import { bridgeSecret } from '../../certs/names.ts';
import { printable } from '../../util/text.ts';
import { flagOf, isSameSocket, portsOf, socketOf, type Socket } from './command-line.ts';
import type { SavedResizer } from './record.ts';
import { BRIDGE_CONTAINER, BRIDGE_LABEL, isBridge, isProvisioner, isResizer, isSidecar } from './workload.ts';
import type { Container, PodSpec, Template, PodVolume } from './workload.ts';

export interface BridgeOptions {
  driver: string;
  image: string;
  /** The resizer's container. */
  resizer?: string;
  csiAddress?: string;
  port?: number;
  runAsUser?: number;
  /** The ports that other pods may use on a node. */
  hostPorts?: number[];
}

export interface BridgedTemplate {
  template: Template;
  bridge: Container;
  /** The resizer that the bridge has replaced. */
  resizer?: SavedResizer;
}

const DEFAULT_PORT = 9810;
const TLS_VOLUME = 'csi-expander-tls';

/** An existing bridge keeps everything but its image, so that a rerun changes nothing and keeps the user's tuning. */
export function withBridge(template: Template, options: BridgeOptions, saved?: SavedResizer | null): BridgedTemplate {
  const { spec } = template;
  const present = spec.containers.find(isBridge);
  const resizer = findResizer(spec, options.resizer, saved);
  const bridge = present
    ? updatedBridge(spec, present, resizer ?? (options.csiAddress ? (saved?.container ?? present) : undefined), options)
    : newBridge(spec, resizer ?? saved?.container, options);

  const containers = spec.containers.flatMap((container) => {
    if (container === (present ?? resizer)) return [bridge];
    return container === resizer ? [] : [container];
  });
  if (!containers.includes(bridge)) containers.push(bridge);
  const tls: PodVolume = { name: TLS_VOLUME, secret: { secretName: bridgeSecret(options.driver) } };
  const volumes = present ? spec.volumes : [...(spec.volumes ?? []).filter(({ name }) => name !== TLS_VOLUME), tls];
  // A label of our own, since some drivers' selectors match their node plugins too.
  const labels = { ...template.metadata?.labels, [BRIDGE_LABEL]: options.driver };
  return {
    template: { ...template, metadata: { ...template.metadata, labels }, spec: { ...spec, containers, volumes } },
    bridge,
    resizer: resizer && saveResizer(spec, resizer),
  };
}

/** An existing resizer is kept: it came with an upgrade of the driver, so it is newer than the saved one. */
export function withoutBridge(template: Template, driver: string, saved: SavedResizer | null): Template {
  const { spec } = template;
  const restored = saved && !findResizer(spec, undefined, saved) ? saved : undefined;
  const containers = spec.containers.filter((container) => !isBridge(container));
  if (restored) containers.splice(restored.index, 0, restored.container);

  const ours = spec.containers.find(isBridge)?.volumeMounts?.map(({ name }) => name) ?? [];
  const isTls = ({ name, secret }: PodVolume): boolean =>
    secret?.secretName === bridgeSecret(driver) || (secret !== undefined && ours.includes(name));
  const users = [...containers, ...(spec.initContainers ?? [])];
  const kept = (spec.volumes ?? []).filter((volume) => !isTls(volume) || users.some(mounts(volume.name)));
  const missing = restored?.volumes.filter(({ name }) => !kept.some((volume) => volume.name === name)) ?? [];

  const { [BRIDGE_LABEL]: _, ...labels } = template.metadata?.labels ?? {};
  const volumes = [...kept, ...missing];
  return { ...template, metadata: { ...template.metadata, labels }, spec: { ...spec, containers, volumes } };
}

/** The driver's resizer. Once there is a bridge, a resizer on another socket is another driver's. */
export function findResizer(spec: PodSpec, chosen?: string, saved?: SavedResizer | null): Container | undefined {
  const bridge = spec.containers.find(isBridge);
  const others = spec.containers.filter((container) => container !== bridge);
  const named = others.find(({ name }) => name === (chosen ?? saved?.container.name));
  if (named) return named;
  if (chosen !== undefined && chosen !== saved?.container.name)
    throw new Error(`the pod has no container "${printable(chosen, 80)}": give --resizer one of ${namesOf(others)}`);

  const resizers = others
    .filter(isResizer)
    .filter(
      (resizer) => !bridge || socketOf(resizer) instanceof Error || isSameSocket(socketOf(resizer), socketOf(bridge)),
    );
  if (resizers.length > 1)
    throw new Error(`the pod has several resizers (${namesOf(resizers)}): name this driver's with --resizer`);
  return resizers[0];
}

export function saveResizer({ containers, volumes = [] }: PodSpec, container: Container): SavedResizer {
  return {
    index: containers.filter((each) => !isBridge(each)).indexOf(container),
    container,
    volumes: volumes.filter(({ name }) => mounts(name)(container)),
  };
}

/** The container that serves the socket in this volume. Undefined if it is in another pod, or cannot be told. */
export function findDriver({ containers }: PodSpec, volume: string): Container | undefined {
  const found = containers.filter((container) => !isSidecar(container) && mounts(volume)(container));
  return found.length === 1 ? found[0] : undefined;
}

export function bridgePortOf(bridge: Container): number {
  return Number(flagOf(bridge, 'port') ?? DEFAULT_PORT);
}

function newBridge(spec: PodSpec, resizer: Container | undefined, options: BridgeOptions): Container {
  const client = resizer ?? spec.containers.find(isProvisioner);
  if (!client)
    throw new Error(
      `the pod has neither a resizer nor a provisioner, so the driver's socket cannot be found: give --resizer one of ${namesOf(spec.containers)}`,
    );
  const socket = socketOf(client, options.csiAddress);
  if (socket instanceof Error) throw socket;
  const [port, healthPort] = choosePorts(spec, resizer, options);
  const { address, mount, env } = placeOf(socket, client);
  return {
    name: BRIDGE_CONTAINER,
    image: options.image,
    args: [
      'bridge',
      `--csi-address=${address}`,
      `--port=${port}`,
      `--health-port=${healthPort}`,
      '--tls-cert-file=/tls/tls.crt',
      '--tls-private-key-file=/tls/tls.key',
      '--client-ca-file=/tls/ca.crt',
    ],
    ...(env.length > 0 && { env }),
    ports: [{ name: 'bridge', containerPort: port }],
    resources: { requests: { cpu: '10m', memory: '64Mi' }, limits: { memory: '192Mi' } },
    securityContext: securityContextOf(spec, client, findDriver(spec, mount.name), options.runAsUser),
    volumeMounts: [mount, { name: TLS_VOLUME, mountPath: '/tls', readOnly: true }],
  };
}

/** `client` is the container in whose terms the socket's address is given. */
function updatedBridge(
  spec: PodSpec,
  present: Container,
  client: Container | undefined,
  { image, port, csiAddress, runAsUser }: BridgeOptions,
): Container {
  const bridge = { ...present, image };
  if (runAsUser !== undefined)
    bridge.securityContext = { ...present.securityContext, runAsUser, runAsNonRoot: runAsUser !== 0 };
  if (port !== undefined && port !== bridgePortOf(present))
    throw new Error(
      `the bridge is on port ${bridgePortOf(present)}: to move it, remove it and add it again with --port`,
    );
  if (!client) return bridge;

  // An upgrade of the driver may have moved the socket. Its resizer's flags have the new path.
  const socket = socketOf(client, csiAddress);
  if (socket instanceof Error && csiAddress !== undefined) throw socket;
  if (socket instanceof Error || isSameSocket(socket, socketOf(present))) return bridge;
  const { address, mount, env } = placeOf(socket, client);
  const isSecret = (name: string): boolean => spec.volumes?.some((each) => each.name === name && each.secret) ?? false;
  const ownEnv = present.env?.filter(({ name }) => !env.some((each) => each.name === name)) ?? [];
  return {
    ...bridge,
    // The last of a repeated flag counts, however the first is written.
    args: [...(present.args ?? []).filter((word) => !/^--?csi-address=/.test(word)), `--csi-address=${address}`],
    ...(env.length > 0 && { env: [...ownEnv, ...env] }),
    volumeMounts: [mount, ...(present.volumeMounts ?? []).filter(({ name }) => isSecret(name))],
  };
}

/** How the bridge reaches the socket. Of `client`'s variables it gets only the mount's: others may hold credentials. */
function placeOf(
  { mount, file }: Socket,
  client: Container,
): { address: string; mount: Socket['mount'] & { mountPath: string }; env: NonNullable<Container['env']> } {
  const mountPath = file ? '/csi' : '/csi/csi.sock';
  const env = client.env?.filter(({ name }) => mount.subPathExpr?.includes(`$(${name})`)) ?? [];
  return { address: posix.join(mountPath, file), mount: { ...mount, mountPath }, env };
}

/** The gRPC port and the health port. The resizer's own count too: its pod runs until the new one is ready. */
function choosePorts(spec: PodSpec, resizer: Container | undefined, options: BridgeOptions): [number, number] {
  const containers = [...spec.containers, ...(spec.initContainers ?? []), ...(resizer ? [resizer] : [])];
  const taken = new Set([...containers.flatMap(portsOf), ...((spec.hostNetwork && options.hostPorts) || [])]);
  const free = (from: number): number => (taken.has(from) ? free(from + 1) : from);
  const port = options.port ?? free(DEFAULT_PORT);
  const owner = containers.find(({ ports }) => ports?.some(({ containerPort }) => containerPort === port));
  if (owner)
    throw new Error(`container ${owner.name} has port ${port}: choose another with --port, or leave that flag out`);
  taken.add(port);
  return [port, free(DEFAULT_PORT + 1)];
}

/** Only a socket's owner may connect to it. The bridge gets no right that `client` lacks, unless a user is `chosen`. */
function securityContextOf(
  { securityContext: pod }: PodSpec,
  client: Container,
  driver: Container | undefined,
  chosen: number | undefined,
): Container['securityContext'] {
  const { runAsUser = pod?.runAsUser, runAsNonRoot = pod?.runAsNonRoot, ...rest } = client.securityContext ?? {};
  const { runAsGroup, seLinuxOptions, capabilities } = rest;
  const owner = driver && (driver.securityContext?.runAsUser ?? pod?.runAsUser);
  // A client that is root may connect by a capability alone, and the driver's own user then needs none.
  const known = chosen ?? (runAsUser || (runAsNonRoot ? owner || undefined : owner));
  const user = known ?? (runAsNonRoot ? undefined : 0);
  // The driver's image may set a user of its own.
  const overrides =
    known === undefined && user === 0 && !capabilities?.drop?.some((name) => /^(ALL|DAC_OVERRIDE)$/i.test(name));
  return {
    ...(user !== undefined && { runAsUser: user }),
    ...(runAsGroup !== undefined && { runAsGroup }),
    ...(seLinuxOptions && { seLinuxOptions }),
    runAsNonRoot: user !== 0,
    allowPrivilegeEscalation: false,
    readOnlyRootFilesystem: true,
    capabilities: { drop: ['ALL'], ...(overrides && { add: ['DAC_OVERRIDE'] }) },
    seccompProfile: { type: 'RuntimeDefault' },
  };
}

const mounts =
  (volume: string) =>
  ({ volumeMounts = [] }: Container): boolean =>
    volumeMounts.some(({ name }) => name === volume);

const namesOf = (containers: Container[]): string => containers.map(({ name }) => name).join(', ');
