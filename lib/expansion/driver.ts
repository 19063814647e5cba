import { isDeepStrictEqual } from 'node:util';
import { explainFailure } from '../csi/identity.ts';
import type { Link, Links } from '../csi/links.ts';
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

export interface GrpcOptions {
  links: Links;
  log: Logger;
  onCall: CallObserver;
  findInstances(plugin: Plugin): Promise<Instance[]>;
  /** The Lease of another resizer, which then makes the calls instead of us. */
  findOtherResizer(plugin: Plugin): Promise<string | undefined>;
}

/** Tries each of a plugin's instances at most once, in turn. */
export class GrpcDriver implements DriverClient {
  readonly #options: GrpcOptions;
  readonly #plugin: Plugin;
  readonly #causes: string[] = [];
  #untried: Instance[] = [];
  #link?: Link;

  constructor(options: GrpcOptions, plugin: Plugin) {
    this.#options = options;
    this.#plugin = plugin;
  }

  async connect(): Promise<Driver> {
    const plugin = this.#plugin;
    const advertised = plugin.status?.expansionMode;
    if (isGuardOnly(plugin)) return { kind: 'Delegated', advertised };
    const lease = await this.#options.findOtherResizer(plugin);
    if (lease) return { kind: 'Delegated', advertised, lease };

    this.#untried = inCallingOrder(await this.#options.findInstances(plugin), plugin);
    const link = await this.#next();
    if (link) return { kind: 'Connected', ...link.capabilities };
    // Tenants read this, so it names causes and no addresses.
    const cause = [...new Set(this.#causes)].join('; ') || 'none of its pods is ready';
    return { kind: 'Unreachable', advertised, cause };
  }

  call<M extends Method>(
    method: M,
    request: RequestOf<M>,
    { timeout, migrated }: { timeout: number; migrated: boolean },
  ): Promise<ResponseOf<M>> {
    if (!this.#link) throw new TypeError('a call was decided with no connection to the driver');
    const driver = this.#plugin.metadata.name;
    // gRPC goes by this machine's clock, which need not be the cluster's.
    return this.#link.call(method, request, Date.now() + timeout, (made) =>
      this.#options.onCall({ ...made, driver, migrated }),
    );
  }

  /** An instance of another version may need a free volume. */
  async failOver(): Promise<boolean> {
    const capabilities = this.#link?.capabilities;
    for (let link = await this.#next(); link; link = await this.#next()) {
      if (!isDeepStrictEqual(link.capabilities, capabilities)) continue;
      this.#options.log.info({ driver: this.#plugin.metadata.name }, 'connection lost; trying the next instance');
      return true;
    }
    return false;
  }

  close(): void {
    this.#link?.release();
    this.#link = undefined;
  }

  async #next(): Promise<Link | undefined> {
    this.close();
    const { links, log, onCall } = this.#options;
    const driver = this.#plugin.metadata.name;
    for (let instance = this.#untried.shift(); instance; instance = this.#untried.shift()) {
      if (!instance.address) continue;
      try {
        return (this.#link = await links.open(driver, instance.address, (call) => onCall({ ...call, driver })));
      } catch (error) {
        const { message } = explainFailure(error, instance.address);
        log.debug({ driver, instance: instance.name, cause: message }, 'an instance cannot be used');
        this.#causes.push(message);
      }
    }
    return undefined;
  }
}
