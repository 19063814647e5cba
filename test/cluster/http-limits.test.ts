import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { join } from 'node:path';
import test, { type ExecutionContext } from 'ava';
import { MAX_BODY_BYTES, MAX_DEPTH, MAX_VALUES } from '../../lib/http/body.ts';
import { MAX_REQUESTS_IN_FLIGHT } from '../../lib/http/server.ts';
import { CLAIMS } from '../../lib/kube/objects.ts';
import { LabFunction } from '../../lab/cli.ts';
import { encodeEvent, objectEvent } from '../../lab/cloudevents.ts';
import { eventually } from '../../lab/eventually.ts';
import { LOOPBACK } from '../../lab/ports.ts';
import { runProgram, succeeded } from '../../lab/program.ts';
import { newFolder, owned } from '../support/lab.ts';

const MIB = 1024 * 1024;
/** The manifests' limit. Node gives half of a container's memory to its heap. */
const MEMORY_LIMIT = 384 * MIB;
const STRUCTURED = { 'content-type': 'application/cloudevents+json' };

/** An event that asks for nothing, so that its answer needs no API server. */
const idleEvent = (data = '0') => `{"specversion":"1.0","id":"1","source":"test","type":"idle","data":${data}}`;
const LARGEST = idleEvent().padEnd(MAX_BODY_BYTES);

/** This cap counts address space, of which V8 reserves much that it never touches. A container's limit does not. */
function untouchedBytes({ child }: LabFunction) {
  const status = readFileSync(`/proc/${child.pid}/status`, 'utf8');
  const bytes = (field: string) => Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)![1]) * 1024;
  return Math.max(0, bytes('VmData') - bytes('VmRSS'));
}

/** `serve expand` under the memory limit. Its API server accepts connections and never answers. */
async function startCapped(t: ExecutionContext) {
  const silent = createServer((socket) => socket.on('error', () => {}).unref()).unref();
  await once(silent.listen(0, LOOPBACK), 'listening');
  const cluster = { server: `http://${LOOPBACK}:${(silent.address() as AddressInfo).port}` };
  const kubeconfig = join(newFolder(t), 'config');
  const contexts = [{ name: 'a', context: { cluster: 'a' } }];
  writeFileSync(kubeconfig, JSON.stringify({ 'current-context': 'a', contexts, clusters: [{ name: 'a', cluster }] }));

  const nodeFlags = [`--max-old-space-size=${MEMORY_LIMIT / 2 / MIB}`];
  const server = owned(t, await LabFunction.start(['serve', 'expand'], { kubeconfig, nodeFlags }));
  // Buffers are outside the heap, so only the kernel can cap them.
  if (process.platform === 'linux')
    succeeded(
      await runProgram('prlimit', [`--pid=${server.child.pid}`, `--data=${MEMORY_LIMIT + untouchedBytes(server)}`]),
    );
  else t.log('NOT CAPPED: only the heap is limited on this system');
  return server;
}

async function post(server: LabFunction, body: string) {
  const response = await fetch(server.url, { method: 'POST', headers: STRUCTURED, body });
  return `${response.status} ${await response.text()}`.trim();
}

function head(headers: Record<string, string | number>) {
  const lines = Object.entries({ host: 'test', ...headers }).map(([name, value]) => `${name}: ${value}\r\n`);
  return `POST / HTTP/1.1\r\n${lines.join('')}\r\n`;
}

/** A client that sends these bytes and no more. `closed` has what it was told by the time the server hung up. */
function rawClient(t: ExecutionContext, { port }: LabFunction, ...parts: (string | Buffer)[]) {
  const socket: Socket = connect(port, LOOPBACK).on('error', () => {});
  t.teardown(() => void socket.destroy());
  let heard = '';
  socket.setEncoding('utf8').on('data', (text: string) => (heard += text));
  for (const part of parts) socket.write(part);
  return { socket, closed: new Promise<string>((resolve) => socket.on('close', () => resolve(heard))) };
}

/** The process lives, and has its whole allowance for large bodies again. */
async function assertRecovers(t: ExecutionContext, server: LabFunction) {
  await t.notThrowsAsync(server.until('a large event to pass', async () => (await post(server, LARGEST)) === '204'));
}

test.serial('size, nesting and the number of values each have a limit, and the refusal names it', async (t) => {
  const server = await startCapped(t);
  const nested = (depth: number) => idleEvent('['.repeat(depth - 1) + ']'.repeat(depth - 1));
  const objects = (count: number) => idleEvent(`[${Array(count).fill('{}').join()}]`);
  const declared = rawClient(t, server, head({ ...STRUCTURED, 'content-length': MAX_BODY_BYTES + 1 }));
  t.regex(await declared.closed, /^HTTP\/1.1 413 [^]*larger than 7 MiB/);

  t.is(await post(server, nested(MAX_DEPTH)), '204');
  t.is(await post(server, idleEvent(JSON.stringify('\\"[{,'.repeat(MAX_VALUES)))), '204', 'brackets in text are text');
  t.is(await post(server, nested(MAX_DEPTH + 1)), '400 the body nests deeper than 64 levels');
  t.is(await post(server, nested(3_000_000)), '400 the body nests deeper than 64 levels');
  t.is(await post(server, objects(MAX_VALUES / 2 - 10)), '204');
  t.is(await post(server, objects(2_000_000)), '413 the body holds more than 200000 values');
  t.is(await post(server, '{"specversion":'), '400 the body is not JSON');
  t.is(await post(server, `\uFEFF${idleEvent()}`), '204');
  t.regex(await rawClient(t, server, head({ padding: 'x'.repeat(20_000) })).closed, /^HTTP\/1.1 431 /);
  await assertRecovers(t, server);
});

test.serial('a body with no declared length is cut off, in chunks of any size', async (t) => {
  const server = await startCapped(t);
  for (const size of [MIB, 1]) {
    const chunks = `${size.toString(16)}\r\n${' '.repeat(size)}\r\n`.repeat(MAX_BODY_BYTES / size + 1);
    const headers = { ...STRUCTURED, 'transfer-encoding': 'chunked', connection: 'close' };
    const { closed } = rawClient(t, server, head(headers), chunks, '0\r\n\r\n');
    // A client that is still sending may get a reset in place of the refusal.
    t.regex(await closed, /^$|^HTTP\/1.1 (408|413|429) /);
  }
  await assertRecovers(t, server);
});

test.serial('a gigabyte of unfinished uploads is not held, and does not crowd out a small event', async (t) => {
  const server = await startCapped(t);
  const upload = [head({ ...STRUCTURED, 'content-length': MAX_BODY_BYTES }), Buffer.alloc(MAX_BODY_BYTES - 1, ' ')];
  const clients = Array.from({ length: 150 }, () => rawClient(t, server, ...upload));
  await Promise.race(clients.map(({ closed }) => closed));
  t.is(await post(server, idleEvent()), '204');
  for (const { socket } of clients) socket.end();
  await Promise.all(clients.map(({ closed }) => closed));
  await assertRecovers(t, server);
});

test('silent, slow and half-closed clients are dropped, and leave nothing behind', async (t) => {
  const server = await startCapped(t);
  const before = await server.metric('process_open_fds');
  const begun = [head({ ...STRUCTURED, 'content-length': MAX_BODY_BYTES }), Buffer.alloc(MIB / 2, ' ')];
  const clients = Array.from({ length: 50 }).flatMap(() => {
    const [silent, slowHead, slowBody, halfClosed] = [
      rawClient(t, server),
      rawClient(t, server, 'POST / HTTP/1.1\r\nx: '),
      rawClient(t, server, ...begun),
      rawClient(t, server, ...begun),
    ];
    const drip = setInterval(() => [slowHead, slowBody].forEach(({ socket }) => socket.write('x')), 500);
    t.teardown(() => clearInterval(drip));
    halfClosed.socket.end();
    return [silent, slowHead, slowBody, halfClosed];
  });
  t.is(await post(server, idleEvent()), '204');
  await Promise.all(clients.map(({ closed }) => closed));
  await eventually('their descriptors to close', async () => (await server.metric('process_open_fds')) <= before + 3);
  await assertRecovers(t, server);
});

test('clients that never finish a request do not keep a function from stopping', async (t) => {
  const server = await startCapped(t);
  const clients = [[], ['POST / HTTP/1.1\r\nx: '], [head({ ...STRUCTURED, 'content-length': 100 })]].map((parts) =>
    rawClient(t, server, ...parts),
  );
  await Promise.all(clients.map(({ socket }) => once(socket, 'connect')));
  // Connections are accepted in order, so after this answer the server has all three.
  t.is(await post(server, idleEvent()), '204');

  server.child.kill('SIGTERM');
  await eventually('the function to exit', () => !server.running);
  t.like(await server.ended, { code: 0 });
});

test('past the limit of requests in flight the answer is 429, and probes still pass', async (t) => {
  const server = await startCapped(t);
  const requests = Array.from({ length: MAX_REQUESTS_IN_FLIGHT + 256 }, (_, at) => {
    const { headers, body = '' } = encodeEvent(objectEvent(CLAIMS, { metadata: { name: `c${at}`, namespace: 'a' } }));
    return head({ ...headers, 'content-length': body.length }) + body;
  });
  // Pipelined, so that the test needs few descriptors.
  while (requests.length > 0) rawClient(t, server, requests.splice(0, 16).join(''));
  await server.until('a refusal', async () => (await post(server, idleEvent())).startsWith('429 too many requests'));
  t.is((await fetch(`${server.url}/healthz`)).status, 200);
});
