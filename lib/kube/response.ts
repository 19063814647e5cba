// Reading the API server's answers.
import type { IncomingMessage } from 'node:http';
import { parseJson } from '../util/errors.ts';
import { messageOf, printable } from '../util/text.ts';
import { SECOND } from '../util/duration.ts';
import { ApiError, ConfigError, ConnectionError } from './errors.ts';
import { fieldsOf } from './fields.ts';

const NEWLINE = 0x0a;

/** The body, or undefined as soon as it is longer than `maxBytes`. */
export function readBody(response: IncomingMessage, maxBytes = Infinity): Promise<Buffer | undefined> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let length = 0;
    response.on('data', (chunk: Buffer) => {
      length += chunk.length;
      if (length <= maxBytes) return void chunks.push(chunk);
      chunks.length = 0;
      resolve(undefined);
      response.destroy();
    });
    response.on('end', () => resolve(Buffer.concat(chunks.splice(0))));
    response.on('error', (error) => reject(cutShort(messageOf(error))));
  });
}

export function parseBody<T>({ headers }: IncomingMessage, body: Buffer | undefined): T {
  if (headers['content-type']?.includes('json') === false) {
    throw new ConfigError(
      `the answer is ${printable(headers['content-type'], 80)} and not JSON: check that the kubeconfig's "server" is an API server`,
    );
  }
  return parse(body);
}

/** One value for each line. Each byte is searched and copied once, however many chunks a line spans. */
export async function* jsonLines<T>(chunks: AsyncIterable<Buffer>): AsyncGenerator<T> {
  const unfinished: Buffer[] = [];
  try {
    for await (let chunk of chunks) {
      for (let end; (end = chunk.indexOf(NEWLINE)) >= 0; chunk = chunk.subarray(end + 1)) {
        const line = Buffer.concat([...unfinished.splice(0), chunk.subarray(0, end)]);
        if (line.length > 0) yield parse(line);
      }
      if (chunk.length > 0) unfinished.push(chunk);
    }
  } catch (error) {
    throw error instanceof ConnectionError ? error : cutShort(messageOf(error));
  }
  if (unfinished.length > 0) throw cutShort('its last line is incomplete');
}

export function warningsOf({ headers }: IncomingMessage): string[] {
  const quoted = headers.warning?.matchAll(/299 \S+ "((?:[^"\\]|\\.)*)"/g) ?? [];
  // Node reads a header as Latin-1, and the API server writes UTF-8.
  return Array.from(quoted, ([, text = '']) => Buffer.from(text.replace(/\\(.)/g, '$1'), 'latin1').toString());
}

export async function refusalOf(response: IncomingMessage): Promise<ApiError> {
  const code = response.statusCode ?? 0;
  const seconds = Number(response.headers['retry-after']);
  const retryAfter = seconds >= 0 ? seconds * SECOND : undefined;
  const body = String(await readBody(response));
  const status = parseJson(body);
  if (status !== undefined) return new ApiError(code, fieldsOf(status), retryAfter);
  return new ApiError(code, { message: `the API server answered ${code}: ${printable(body, 200)}` }, retryAfter);
}

function parse<T>(json: Buffer | undefined): T {
  const value = parseJson(json);
  if (value === undefined) throw cutShort('its JSON is incomplete');
  return value as T;
}

function cutShort(cause: string): ConnectionError {
  return new ConnectionError(`the API server's response was cut short: ${printable(cause)}`);
}
