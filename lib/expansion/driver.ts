import { isDeepStrictEqual } from 'node:util';
import { explainFailure } from '../csi/identity.ts';
import { Links, type Link } from '../csi/links.ts';
import type { CallObserver } from '../csi/metrics.ts';
import type { RequestOf, ResponseOf } from '../csi/protocol.ts';
import type { Logger } from '../util/log.ts';
import { inCallingOrder, type Instance } from '../volume/driver/instances.ts';
import { isGuardOnly, type Plugin } from '../api/plugin.ts';
import type { Driver } from './rules/facts.ts';

type Method = 'ControllerExpandVolume' | 'ControllerModifyVolume';

/** A CSI driver, for the length of one reconciliation. */
export interface DriverClient {
  connect(): Promise<Driver>;
  /** It needs a connection, and rejects only with a `CsiError`. */
  call<M extends Method>(
    method: M,
    request: RequestOf<M>,
    options: { timeout: number; migrated: boolean },
  ): Promise<ResponseOf<M>>;
  /** Connects to an instance that has not been tried, and for which the same decision holds. */
  failOver(): Promise<boolean>;
  close(): void;
}

interface GrpcOptions {
  log: Logger;
  onCall: CallObserver;
  findInstances(plugin: Plugin): Promise<Instance[]>;
  /** The Lease of another resizer, which then makes the calls instead of us. */
  findOtherResizer(plugin: Plugin): Promise<string | undefined>;
}

/** Opens drivers that share their connections. Each tries every instance of its plugin at most once, in turn. */
export function grpcDrivers(options: GrpcOptions): (plugin: Plugin) => DriverClient {
  const links = new Links();
  return (plugin) => grpcDriver(options, links, plugin);
}

function grpcDriver(options: GrpcOptions, links: Links, plugin: Plugin): DriverClient {
  const { log, onCall } = options;
  const driver = plugin.metadata.name;
  const causes: string[] = [];
  let untried: Instance[] = [];
  let link: Link | undefined;

  async function connect(): Promise<Driver> {
    const advertised = plugin.status?.expansionMode;
    if (isGuardOnly(plugin)) return { kind: 'Delegated', advertised };
    const lease = await options.findOtherResizer(plugin);
    if (lease) return { kind: 'Delegated', advertised, lease };

    untried = inCallingOrder(await options.findInstances(plugin), plugin);
    const first = await openNext();
    if (first) return { kind: 'Connected', ...first.capabilities };
    // Tenants read this, so it names causes and no addresses.
    const cause = [...new Set(causes)].join('; ') || 'none of its pods is ready';
    return { kind: 'Unreachable', advertised, cause };
  }

  const call: DriverClient['call'] = (method, request, { timeout, migrated }) => {
    if (!link) throw new TypeError('a call was decided with no connection to the driver');
    // gRPC goes by this machine's clock, which need not be the cluster's.
    return link.call(method, request, Date.now() + timeout, (made) => onCall({ ...made, driver, migrated }));
  };

  /** An instance of another version may need a free volume. */
  async function failOver(): Promise<boolean> {
    const capabilities = link?.capabilities;
    for (let next = await openNext(); next; next = await openNext()) {
      if (!isDeepStrictEqual(next.capabilities, capabilities)) continue;
      log.info({ driver }, 'connection lost; trying the next instance');
      return true;
    }
    return false;
  }

  function close(): void {
    link?.release();
    link = undefined;
  }

  async function openNext(): Promise<Link | undefined> {
    close();
    for (let instance = untried.shift(); instance; instance = untried.shift()) {
      if (!instance.address) continue;
      try {
        return (link = await links.open(driver, instance.address, (made) => onCall({ ...made, driver })));
      } catch (error) {
        const { message } = explainFailure(error, instance.address);
        log.debug({ driver, instance: instance.name, cause: message }, 'an instance cannot be used');
        causes.push(message);
      }
    }
    return undefined;
  }

  return { connect, call, failOver, close };
}
