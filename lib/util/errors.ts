import { messageOf } from './text.ts';

/** JavaScript throws these at faulty code. Our own errors are plain, or have types of their own. */
const BUGS = [TypeError, RangeError, ReferenceError, SyntaxError, URIError];

/** What to log of an error: its cause, and for a bug also its stack. */
export function errorFields(error: unknown): { cause: string; stack?: string } {
  const cause = messageOf(error);
  return error instanceof Error && BUGS.some((type) => error instanceof type)
    ? { cause, stack: error.stack }
    : { cause };
}

/** Undefined if `read` throws, for input that may be missing or damaged. */
export function unlessThrown<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** Undefined if it is not JSON. The parser's own message would quote the text, which may hold a secret. */
export function parseJson(text: string | Buffer | undefined): unknown {
  return text === undefined ? undefined : unlessThrown(() => JSON.parse(String(text)));
}
