// lib/kube against a real API server, through a network that stalls and resets.

import test, { type ExecutionContext } from 'ava';
import { pino } from 'pino';
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { ApiError, ConnectionError } from '../../lib/kube/errors.ts';
import { CONFIG_MAPS, NAMESPACES, PODS } from '../../lib/kube/objects.ts';
import { MAX_PAGE_BYTES } from '../../lib/kube/page-sizes.ts';
import { watch } from '../../lib/kube/watch.ts';
import { FAST_CLOCK } from '../support/clocks.ts';
import { startFunction, useLab } from '../support/lab.ts';
import { Relay } from '../support/relay.ts';
import { throttle, throttledRequests } from '../support/throttle.ts';

const lab = useLab({ audit: true });

const kubectl = async (line: string) => succeeded(await lab.kubectl(line.split(' ')));
const times = <T>(length: number, make: (index: number) => T) => Array.from({ length }, (_, index) => make(index));

/** A user with a namespace of the same name, and a relay of its own. */
async function newClient(t: ExecutionContext, namespace: string) {
  await lab.admin.create(NAMESPACES, { metadata: { name: namespace } });
  const relay = await Relay.start(await lab.kubeconfigForUser(namespace, ['system:masters']));
  t.teardown(() => relay.stop());
  const create = (name: string, data = {}) => lab.admin.create(CONFIG_MAPS, { metadata: { name, namespace }, data });
  return {
    relay,
    namespace,
    create,
    cluster: lab.connect(relay.kubeconfig),
    requests: () => lab.requestsBy(namespace),
  };
}

test.serial('a real 429 is repeated after its Retry-After, unless the write is to be sent once', async (t) => {
  await kubectl('create clusterrolebinding busy --clusterrole=cluster-admin --user=busy');
  const cluster = lab.connect(await lab.kubeconfigForUser('busy'));
  await eventually('the binding', () => cluster.list(NAMESPACES));
  t.teardown(await throttle(lab, 'busy'));

  const burst = await eventually('a burst to be throttled', async () => {
    const began = performance.now();
    const results = await Promise.allSettled(times(3, () => cluster.list(NAMESPACES)));
    const took = performance.now() - began;
    return lab.requestsBy('busy').some(({ code }) => code === 429) && { results, took };
  });
  t.deepEqual(
    burst.results.map(({ status }) => status),
    ['fulfilled', 'fulfilled', 'fulfilled'],
  );
  t.true(burst.took >= 990, 'the API server asks for a second at least');
  t.true((await throttledRequests(lab)) > 0);

  const metadata = { name: 'once', namespace: 'default' };
  const writes = {
    configmaps: () => cluster.create(CONFIG_MAPS, { metadata }, { once: true, dryRun: true }),
    'pods/eviction': () =>
      cluster.create(PODS, { apiVersion: 'policy/v1', kind: 'Eviction', metadata }, { subresource: 'eviction' }),
  };
  for (const [name, write] of Object.entries(writes)) {
    let sent = 0;
    const refusal: ApiError = await eventually('a write to be throttled', async () => {
      const results = await Promise.all(times(8, () => (sent++, write().catch((error) => error))));
      return results.find(({ code }) => code === 429);
    });
    t.true(refusal.retryAfter! >= 1000);
    t.is(lab.requestsBy('busy').filter((request) => request.resource === name).length, sent);
  }
});

test('a reset of a reused connection repeats a request, unless it is to be sent once', async (t) => {
  const { cluster, relay, namespace } = await newClient(t, 'resets');
  for (const [once, newConnections] of [
    [true, 0],
    [false, 1],
  ] as const) {
    relay.resume();
    await cluster.list(CONFIG_MAPS, { namespace });
    const before = relay.connections;
    relay.answers = 'Reset';
    await t.throwsAsync(cluster.create(CONFIG_MAPS, { metadata: { name: `${once}`, namespace } }, { once }), {
      instanceOf: ConnectionError,
    });
    t.is(relay.connections - before, newConnections);
  }
});

test('a cancelled read ends at once, and one that was still queued is never sent', async (t) => {
  const { cluster, relay, namespace, requests } = await newClient(t, 'stalls');
  relay.answers = 'Stall';
  const [first, second] = [new AbortController(), new AbortController()];
  const running = times(16, () => cluster.get(CONFIG_MAPS, { name: 'running', namespace }, { signal: first.signal }));
  const { signal } = second;
  const queued = [
    cluster.get(CONFIG_MAPS, { name: 'queued', namespace }, { signal }),
    cluster.list(CONFIG_MAPS, { namespace, signal }),
    cluster.rows(CONFIG_MAPS, ['Name'], signal).next(),
  ];
  const patient = cluster.get(CONFIG_MAPS, { name: 'patient', namespace });
  await eventually('the connections', () => relay.connections === 16);
  await t.throwsAsync(cluster.get(CONFIG_MAPS, { name: 'hasty', namespace }, { timeout: 50 }), {
    instanceOf: ConnectionError,
  });

  for (const [controller, reads] of [
    [second, queued],
    [first, running],
  ] as const) {
    controller.abort(new Error('answered already'));
    await Promise.all(reads.map((read) => t.throwsAsync(read, { is: controller.signal.reason })));
  }
  relay.resume();
  await patient;
  t.deepEqual(
    requests().map(({ name }) => name),
    ['patient'],
  );
});

test('silence is an outage', async (t) => {
  const { cluster, relay, namespace } = await newClient(t, 'silence');
  relay.answers = 'Stall';
  await t.throwsAsync(cluster.get(CONFIG_MAPS, { name: 'a', namespace }, { timeout: 100 }), {
    instanceOf: ConnectionError,
    message: /no answer in 0.1s/,
  });
});

test('open watches leave other requests their connections', async (t) => {
  const { cluster, namespace } = await newClient(t, 'watches');
  const version = await cluster.currentVersion(CONFIG_MAPS, { namespace });
  await Promise.all(times(20, () => cluster.changes(CONFIG_MAPS, version, { namespace })));
  t.deepEqual(await cluster.list(CONFIG_MAPS, { namespace }), []);
});

test('a watch resumes after a reset, misses nothing, and reads a big object', async (t) => {
  const { cluster, relay, namespace, create } = await newClient(t, 'resumes');
  const stop = new AbortController();
  const seen: string[] = [];
  const watching = watch(
    cluster,
    CONFIG_MAPS,
    {
      namespace,
      onGap: () => void seen.push('gap'),
      onHealth: (open, error) => seen.push(open ? 'open' : error!.constructor.name),
      onChange: (change, { metadata, data }) => seen.push(`${change} ${metadata.name} ${data!.text!.length}`),
    },
    { signal: stop.signal, log: pino({ level: 'silent' }) },
  );
  await eventually('the watch', () => seen.includes('open'));
  await create('before', { text: 'é'.repeat(400_000) });
  await eventually('the first change', () => seen.length === 3);
  relay.answers = 'Stall';
  relay.resetConnections();
  await create('meanwhile', { text: 'a' });
  relay.resume();
  await eventually('the second change', () => seen.length === 6);
  stop.abort();
  await watching;
  t.deepEqual(seen, ['gap', 'open', 'ADDED before 400000', 'ConnectionError', 'open', 'ADDED meanwhile 1']);
});

test('pages are bounded in bytes, and an object beyond the bound is still read', async (t) => {
  const { cluster, namespace, create, requests } = await newClient(t, 'pages');
  const limits = (from = 0) =>
    requests()
      .slice(from)
      .map(({ uri }) => Number(/limit=(\d+)/.exec(uri)![1]));
  const names = async () => (await cluster.list(CONFIG_MAPS, { namespace })).map(({ metadata }) => metadata.name);
  await create('a');
  t.deepEqual([await names(), limits()], [['a'], [500]]);

  const big = times(24, (index) => `big-${index + 10}`);
  for (const name of big) await create(name, { text: 'x'.repeat(250_000) });
  t.deepEqual(await names(), ['a', ...big]);
  const before = requests().length;
  await names();
  t.true(Math.max(...limits(before)) * 250_000 < MAX_PAGE_BYTES, 'the next list drops no page');

  // JSON takes six bytes for each of these.
  const text = '<'.repeat(MAX_PAGE_BYTES / 5);
  await create('big-20-huge', { text });
  const all = await cluster.list(CONFIG_MAPS, { namespace });
  t.deepEqual(
    all.map(({ metadata }) => metadata.name),
    ['a', ...big, 'big-20-huge'].sort(),
  );
  t.true(all.some(({ data }) => data?.text === text));
});

test('a function whose clock is an hour fast says so once, and one whose clock is right says nothing', async (t) => {
  const [fast, right] = await Promise.all([FAST_CLOCK, {}].map((env) => startFunction(t, lab, ['run'], { env })));
  const skew = await fast!.until('the skew', () => fast!.metric('csi_expander_clock_skew_seconds'));
  t.true(skew > 3500 && skew < 3601, `${skew}`);
  t.regex(await (await fetch(`${right!.url}/metrics`)).text(), /^csi_expander_clock_skew_seconds 0$/m);
  await Promise.all([fast!.stop(), right!.stop()]);
  t.deepEqual(
    [fast!, right!].map(({ logs }) => logs.filter((line) => 'skewSeconds' in line).length),
    [1, 0],
  );
});
