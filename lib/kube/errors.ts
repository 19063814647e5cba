import type { V1Status } from '@kubernetes/client-node';

/** The API server's refusal of a request. */
export class ApiError extends Error {
  readonly code: number;
  readonly status: V1Status;
  /** The `Retry-After` of the answer, in milliseconds. */
  readonly retryAfter?: number;

  constructor(code: number, status: V1Status, retryAfter?: number) {
    super(status.message || `the API server answered ${code}`);
    this.code = code;
    this.status = status;
    this.retryAfter = retryAfter;
  }
}

/** No answer came, or it broke off. A write may have been stored all the same. */
export class ConnectionError extends Error {}

/** The kubeconfig, its credentials or its certificates do not work. Someone has to fix them. */
export class ConfigError extends Error {}

const hasCode =
  (code: number) =>
  (error: unknown): boolean =>
    error instanceof ApiError && error.code === code;

export const isForbidden = hasCode(403);
export const isNotFound = hasCode(404);
/** A stale `resourceVersion`, a failed precondition, or a name that is taken. */
export const isConflict = hasCode(409);
/** The API server no longer has the version that a watch or a list was to go on from. */
export const isExpired = hasCode(410);

/** The API server is away or overloaded, which passes. A refusal, a cancelled request or a bug of ours does not. */
export function isOutage(error: unknown): boolean {
  return error instanceof ConnectionError || (error instanceof ApiError && (error.code >= 500 || error.code === 429));
}

/** For `.catch()`: turns the expected refusals into undefined, and lets every other error through. */
export function ignoring(...expected: ((error: unknown) => boolean)[]): (error: unknown) => undefined {
  return (error) => {
    if (expected.some((matches) => matches(error))) return undefined;
    throw error;
  };
}

/** The API server's refusal of a request; undefined if it passed. Any other error is thrown again. */
export async function whyRefused(request: Promise<unknown>): Promise<ApiError | undefined> {
  try {
    await request;
    return undefined;
  } catch (error) {
    if (error instanceof ApiError) return error;
    throw error;
  }
}

/** The right whose lack caused `error`, such as "get persistentvolumes". Any other error is thrown again. */
export function missingRight(error: unknown): string {
  const [, verb, what] = /cannot (\w+) resource "([^"]+)"/.exec(error instanceof ApiError ? error.message : '') ?? [];
  if (!isForbidden(error) || !verb) throw error;
  return `${verb} ${what}`;
}
