import type { status } from '@grpc/grpc-js';
import { printable } from '../util/text.ts';

export type Code = keyof typeof status;

/** A call that did not end in OK. UNAVAILABLE covers every lost connection. */
export class CsiError extends Error {
  readonly code: Code;
  readonly details: string;

  constructor(code: Code, details: string) {
    const line = printable(details);
    super(line ? `${code}: ${line}` : code);
    this.code = code;
    this.details = line;
  }
}

/** A code as Go programs print it, such as "InvalidArgument". external-resizer's conditions and metrics use these. */
export function goCodeName(code: Code): string {
  if (code === 'OK') return code;
  if (code === 'CANCELLED') return 'Canceled';
  return code.toLowerCase().replace(/(?:^|_)(\w)/g, (_, letter: string) => letter.toUpperCase());
}
