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
