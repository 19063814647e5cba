import type { IncomingMessage } from 'node:http';
import { parseJson } from '../util/errors.ts';

/** A request that we refuse. The message is the whole answer, so it says what is wrong and stays short. */
export class HttpError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

const MIB = 1024 * 1024;
/** An AdmissionReview holds two objects, and the API server takes up to 3 MiB for one. */
export const MAX_BODY_BYTES = 7 * MIB;
/** What all unfinished uploads may hold together. */
const MAX_BUFFERED_BYTES = 32 * MIB;
/** What it costs to hold a chunk, besides its bytes. A sender can make each one byte long. */
const CHUNK_OVERHEAD = 512;
/** The deepest real object, a pod with its managed fields, nests about 20 levels. */
export const MAX_DEPTH = 64;
/** Megabytes of "{}," would parse into hundreds of megabytes. */
export const MAX_VALUES = 200_000;

let bufferedBytes = 0;

/** The request's body as JSON, within the limits above; undefined if it is empty. */
export async function readJson(request: IncomingMessage): Promise<unknown> {
  const body = await readRequestBody(request);
  if (body.length === 0) return undefined;
  checkShape(body);
  const value = parseJson(new TextDecoder().decode(body));
  if (value === undefined) throw new HttpError(400, 'the body is not JSON');
  return value;
}

export function readRequestBody(request: IncomingMessage): Promise<Buffer> {
  const tooLarge = (): HttpError => new HttpError(413, `the body is larger than ${MAX_BODY_BYTES / MIB} MiB`);
  if (Number(request.headers['content-length']) > MAX_BODY_BYTES) return Promise.reject(tooLarge());

  const chunks: Buffer[] = [];
  let bytes = 0;
  const held = (): number => bytes + chunks.length * CHUNK_OVERHEAD;
  return new Promise<Buffer>((resolve, reject) => {
    const collect = (chunk: Buffer): void => {
      chunks.push(chunk);
      bytes += chunk.length;
      bufferedBytes += chunk.length + CHUNK_OVERHEAD;
      // Small bodies always pass, so that large ones cannot crowd out the real traffic.
      const crowded = bufferedBytes > MAX_BUFFERED_BYTES && held() > MAX_BUFFERED_BYTES / 2048;
      if (bytes <= MAX_BODY_BYTES && !crowded) return;
      request.off('data', collect).pause();
      reject(crowded ? new HttpError(429, 'too many large bodies at once: retry later') : tooLarge());
    };
    request.on('data', collect);
    request.on('end', () => resolve(Buffer.concat(chunks)));
    request.on('error', () => reject(new HttpError(400, 'the connection closed before the body was complete')));
  }).finally(() => {
    bufferedBytes -= held();
    chunks.length = 0;
  });
}

const [QUOTE, BACKSLASH, COMMA, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');

/** Runs before the parser, which has no limits of its own. */
function checkShape(json: Buffer): void {
  let depth = 0;
  let values = 0;
  let inString = false;
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) inString = !inString;
    else if (inString) at += byte === BACKSLASH ? 1 : 0;
    else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) depth--;
    else if (byte === COMMA || byte === OPEN_ARRAY || byte === OPEN_OBJECT) {
      if (byte !== COMMA && ++depth > MAX_DEPTH)
        throw new HttpError(400, `the body nests deeper than ${MAX_DEPTH} levels`);
      if (++values > MAX_VALUES) throw new HttpError(413, `the body holds more than ${MAX_VALUES} values`);
    }
  }
}
