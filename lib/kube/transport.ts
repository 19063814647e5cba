import { setMaxListeners } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { sleep, unlessAborted } from '../util/sleep.ts';
import { messageOf, printable } from '../util/text.ts';
import { MINUTE, SECOND } from '../util/duration.ts';
import type { ClusterConfig } from './config.ts';
import { CredentialSource, type Credentials } from './credentials.ts';
import { ApiError, ConfigError, ConnectionError } from './errors.ts';
import { RequestLimit } from './request-limit.ts';
import { parseBody, readBody, refusalOf, warningsOf } from './response.ts';
import type { ServerClock } from './server-clock.ts';

export interface ApiRequest {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  body?: unknown;
  contentType?: string;
  accept?: string;
  /** How long it may wait for a connection, and then how long the API server may stay silent. */
  timeout?: number;
  /** Cancels the request wherever it is, which then fails with the signal's reason. */
  signal?: AbortSignal;
  /** Never sends it a second time. For a step that cannot be undone, whose caller must check again before a retry. */
  once?: boolean;
  /** A user to impersonate. */
  as?: string;
  /** Receives each warning of the answer, even of a refusal. */
  onWarning?: (warning: string) => void;
}

const DEFAULT_TIMEOUT = 30 * SECOND;
const MAX_REQUESTS = 16;
const MAX_THROTTLED_TRIES = 10;
/** Node's codes for a certificate that either side refuses, and for a peer that does not speak TLS. */
export const TLS_FAILURE = /CERT|UNABLE_TO_|INVALID_(CA|PURPOSE)|PATH_LENGTH|UNKNOWN_CA|WRONG_VERSION_NUMBER/;

/**
 * HTTP to the API server. client-node supplies the credentials; its request layer is not used, because it opens a
 * connection per request and drops the fields that it does not know.
 */
export class Transport {
  readonly server: URL;
  readonly #proxy?: URL;
  readonly #credentials: CredentialSource;
  readonly #userAgent: string;
  readonly #clock: ServerClock;
  readonly #limit = new RequestLimit(MAX_REQUESTS);

  constructor(config: ClusterConfig, userAgent: string, clock: ServerClock) {
    this.server = config.server;
    this.#proxy = config.proxy;
    this.#credentials = new CredentialSource(config);
    this.#userAgent = userAgent;
    this.#clock = clock;
  }

  async json<T>(request: ApiRequest): Promise<T> {
    return this.#read(request, async (response) => parseBody(response, await readBody(response)));
  }

  /** Undefined if the answer is longer than `maxBytes`, in which case no more of it was read. */
  async jsonWithin<T>(maxBytes: number, request: ApiRequest): Promise<{ value: T; bytes: number } | undefined> {
    return this.#read(request, async (response) => {
      const body = await readBody(response, maxBytes);
      return body && { value: parseBody<T>(response, body), bytes: body.length };
    });
  }

  /** Resolves with a successful response, its body unread. It may last, so it does not count against other requests. */
  async open(request: ApiRequest): Promise<http.IncomingMessage> {
    return this.#retrying(request, (credentials) => this.#exchange(request, credentials));
  }

  close(): void {
    this.#credentials.close();
  }

  #read<T>(request: ApiRequest, read: (response: http.IncomingMessage) => Promise<T>): Promise<T> {
    const { timeout = DEFAULT_TIMEOUT, signal } = request;
    return this.#retrying(request, (credentials) =>
      this.#limit.run(async () => read(await this.#exchange(request, credentials)), timeout, signal),
    );
  }

  /** Obeys `Retry-After`, and renews refused credentials once. */
  async #retrying<T>({ once, signal }: ApiRequest, attempt: (credentials: Credentials) => Promise<T>): Promise<T> {
    // Many requests may share one signal, which Node would report as a leak.
    if (signal) setMaxListeners(0, signal);
    for (let tries = 1, renewed = false; ; tries++) {
      // Neither an exec plugin nor a proxy that is still connecting reacts to the signal.
      const credentials = await unlessAborted(this.#credentials.get(), signal);
      try {
        return await attempt(credentials);
      } catch (error) {
        signal?.throwIfAborted();
        if (!(error instanceof ApiError)) throw error;
        if (error.code === 401) {
          this.#credentials.refuse(credentials);
          if (once || renewed)
            throw new ConfigError('the API server refused our credentials: log in again, or renew the token');
          renewed = true;
        } else if (error.code === 429 && error.retryAfter !== undefined && !once && tries < MAX_THROTTLED_TRIES) {
          await sleep(Math.min(error.retryAfter, MINUTE), signal);
        } else throw error;
      }
    }
  }

  async #exchange(request: ApiRequest, credentials: Credentials): Promise<http.IncomingMessage> {
    const sent = performance.now();
    const response = await unlessAborted(this.#send(request, credentials), request.signal);
    const code = response.statusCode ?? 0;
    // A 5xx may come from a load balancer, with its own time.
    if (code < 500) this.#clock.observe(response.headers.date, performance.now() - sent);
    if (request.onWarning) warningsOf(response).forEach(request.onWarning);
    if (code >= 200 && code < 300) return response;
    throw await refusalOf(response);
  }

  #send(request: ApiRequest, credentials: Credentials): Promise<http.IncomingMessage> {
    const { method, signal, timeout = DEFAULT_TIMEOUT } = request;
    signal?.throwIfAborted();
    const body = request.body === undefined ? undefined : Buffer.from(JSON.stringify(request.body));
    const headers = {
      ...(request.as ? impersonating(request.as, credentials.headers) : credentials.headers),
      accept: request.accept ?? 'application/json',
      'user-agent': this.#userAgent,
      ...(body !== undefined && {
        'content-type': request.contentType ?? 'application/json',
        // Node works this out for every method but DELETE.
        'content-length': body.length,
      }),
    };
    const path = this.server.pathname.replace(/\/$/, '') + request.path;

    return new Promise((resolve, reject) => {
      let response: http.IncomingMessage | undefined;
      const outgoing = (this.server.protocol === 'http:' ? http : https).request(
        this.server,
        { method, path, headers, agent: credentials.agent, timeout, signal },
        (incoming) => resolve((response = incoming)),
      );
      outgoing.on('timeout', () => {
        const silence = outgoing.socket?.timeout ?? timeout;
        (response ?? outgoing).destroy(new Error(`no answer in ${silence / SECOND}s`));
      });
      outgoing.on('error', (error: NodeJS.ErrnoException) => {
        if (response) return;
        // The server closed an idle connection just as we reused it.
        const wasStale = outgoing.reusedSocket && (error.code === 'ECONNRESET' || error.code === 'EPIPE');
        if (wasStale && !request.once && !signal?.aborted) resolve(this.#send(request, credentials));
        else reject(this.#unreachable(error));
      });
      outgoing.end(body);
    });
  }

  #unreachable(error: NodeJS.ErrnoException): Error {
    const route = `${this.server.origin}${this.#proxy ? ` through the proxy ${this.#proxy.host}` : ''}`;
    const message = `cannot reach the API server at ${route}: ${printable(messageOf(error))}`;
    if (error.code === 'EPROTO' || TLS_FAILURE.test(error.code ?? ''))
      return new ConfigError(`${message}: check the kubeconfig's "server" and certificates`);
    return error instanceof ConfigError ? new ConfigError(message) : new ConnectionError(message);
  }
}

/** The kubeconfig may impersonate too, and its groups must not be added to the user's. */
function impersonating(user: string, headers: http.OutgoingHttpHeaders): http.OutgoingHttpHeaders {
  const own = Object.entries(headers).filter(([name]) => !name.startsWith('impersonate-'));
  return { ...Object.fromEntries(own), 'impersonate-user': user };
}
