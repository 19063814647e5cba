import { SECOND } from '../util/duration.ts';
import type { Address } from './channel.ts';
import { Connection, type Reporter } from './connection.ts';
import { CsiError } from './errors.ts';
import { askCapabilities, type Capabilities } from './identity.ts';

/** A connection to a driver that has said who it is and what it can do. */
export interface Link {
  capabilities: Capabilities;
  call: Connection['call'];
  release(): void;
}

interface Shared {
  connection: Connection;
  capabilities: Promise<Capabilities>;
  identified: boolean;
  joinableUntil: number;
  users: number;
}

const CONNECT_TIMEOUT = 5 * SECOND;
/** Keeps connections short-lived under a steady stream of work too. */
const JOINABLE_FOR = 2 * SECOND;

/** Connections that last as long as the work on them. Work that overlaps shares one, and the last to leave closes it. */
export class Links {
  readonly #joinable = new Map<string, Shared>();

  async open(driver: string, address: Address, report?: Reporter): Promise<Link> {
    const key = JSON.stringify([driver, address]);
    const shared = this.#join(key) ?? this.#connect(key, driver, address, report);
    const { connection } = shared;
    shared.users++;
    const release = (): void => {
      if (--shared.users > 0) return;
      if (this.#joinable.get(key) === shared) this.#joinable.delete(key);
      connection.close();
    };

    try {
      const capabilities = await shared.capabilities;
      shared.identified = true;
      // grpc-js would reconnect unasked, to a process that has not said who it is.
      const call: Link['call'] = (...args) =>
        connection.isUp ? connection.call(...args) : Promise.reject(new CsiError('UNAVAILABLE', 'Connection dropped'));
      return { capabilities, call, release };
    } catch (error) {
      release();
      throw error;
    }
  }

  #join(key: string): Shared | undefined {
    const shared = this.#joinable.get(key);
    return shared && Date.now() < shared.joinableUntil && (!shared.identified || shared.connection.isUp)
      ? shared
      : undefined;
  }

  #connect(key: string, driver: string, address: Address, report?: Reporter): Shared {
    const connection = new Connection(address);
    const capabilities = askCapabilities(connection, driver, Date.now() + CONNECT_TIMEOUT, report);
    const shared = { connection, capabilities, identified: false, joinableUntil: Date.now() + JOINABLE_FOR, users: 0 };
    this.#joinable.set(key, shared);
    return shared;
  }
}
