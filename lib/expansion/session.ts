import { isDeepStrictEqual } from 'node:util';
import { diagnose } from '../csi/identity.ts';
import type { Link } from '../csi/links.ts';
import { inCallingOrder, type Instance } from '../plugin/instances.ts';
import { isGuardOnly, type Plugin } from '../plugin/plugin.ts';
import type { Context } from './context.ts';
import type { Driver } from './facts.ts';

/** One piece of work's way to a driver: each instance is tried at most once, in turn. */
export class Session {
  readonly #context: Context;
  readonly #plugin: Plugin;
  readonly #troubles: string[] = [];
  #untried: Instance[] = [];
  #link?: Link;

  constructor(context: Context, plugin: Plugin) {
    this.#context = context;
    this.#plugin = plugin;
  }

  get link(): Link {
    if (!this.#link) throw new Error('a call was decided with no connection to the driver');
    return this.#link;
  }

  async connect(): Promise<Driver> {
    const plugin = this.#plugin;
    const advertised = plugin.status?.expansionMode;
    if (isGuardOnly(plugin) || (await this.#context.hasOtherResizer(plugin))) return { kind: 'Delegated', advertised };

    this.#untried = inCallingOrder(await this.#context.findInstances(plugin), plugin);
    if (await this.#next()) return { kind: 'Connected', ...this.link.abilities };
    // Tenants read this, so it names causes and no addresses.
    return {
      kind: 'Unreachable',
      advertised,
      cause: [...new Set(this.#troubles)].join('; ') || 'no pod of it is ready',
    };
  }

  /** Moves on to an instance for which the same decision holds. One of another version may need a free volume. */
  async failOver(): Promise<boolean> {
    const { abilities } = this.link;
    while (await this.#next()) if (isDeepStrictEqual(this.link.abilities, abilities)) return true;
    return false;
  }

  close(): void {
    this.#link?.release();
    this.#link = undefined;
  }

  async #next(): Promise<boolean> {
    this.close();
    const { links, log, onCall } = this.#context;
    const driver = this.#plugin.metadata.name;
    for (let instance = this.#untried.shift(); instance; instance = this.#untried.shift()) {
      if (!instance.address) continue;
      try {
        this.#link = await links.open(driver, instance.address, (call) => onCall({ ...call, driver }));
        return true;
      } catch (error) {
        const { message } = diagnose(error, instance.address);
        log.debug({ driver, instance: instance.name, cause: message }, 'an instance cannot be used');
        this.#troubles.push(message);
      }
    }
    return false;
  }
}
