// What one tenant, or a struggling API server, can cost everybody else.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { LOOPBACK_SERVER } from '../lab/authority.ts';
import { untilInEffect } from '../lab/canary.ts';
import type { LabFunction } from '../lab/cli.ts';
import { deliver, pingEvent } from '../lab/cloudevents.ts';
import { eventually } from '../lab/eventually.ts';
import { LOOPBACK } from '../lab/ports.ts';
import type { Program } from '../lab/program.ts';
import type { World } from '../lab/world.ts';
import { sleep } from '../lib/util/sleep.ts';
import { GATE, HELD_LABEL, HOLD_NAMESPACE_LABEL } from '../lib/api/names.ts';
import {
  CLAIMS,
  NAMESPACES,
  PODS,
  VALIDATING_WEBHOOK_CONFIGURATIONS,
  type Claim,
  type Pod,
} from '../lib/kube/objects.ts';
import { MINUTE, SECOND } from '../lib/util/duration.ts';
import { Relay } from '../test/support/relay.ts';
import { addPlugin, CONTENDER, kubeconfigOf, startFunction, startResizer } from './contenders.ts';
import { memoryOf, milliseconds, newWorld, times, type Bench, type Scenario } from './harness.ts';
import { figure, median, percentile, spread } from './report.ts';

const BIG_OBJECTS = 500;
const MANY_PODS = 10_000;
const STALL = 45 * SECOND;
const REVIEWS_A_SECOND = 50;
const NOISY_CLAIMS = 100;
const GATED_PODS = 60;
const NAMED_CLAIMS = 1000;

const PATIENT = { timeout: 5 * MINUTE, interval: 50 };

const padding = (bytes: number): Record<string, string> => ({ padding: 'x'.repeat(bytes) });
const counted = (count: number): string => count.toLocaleString('en');

/** A namespace that allows holds, with an offline-only driver. */
async function offlineWorld(bench: Bench, maxHold?: string): Promise<World> {
  const world = await newWorld(bench, { advertises: ['OFFLINE'] });
  await world.cluster.patch(
    NAMESPACES,
    { name: world.namespace },
    { metadata: { labels: { [HOLD_NAMESPACE_LABEL]: 'enabled' } } },
  );
  await addPlugin(bench, world, { expansion: { maxHold } });
  return world;
}

async function claimInUse(world: World, podName?: string): Promise<{ claim: Claim; pod: Pod }> {
  const claim = await world.claim();
  return { claim, pod: await world.pod({ name: podName, claims: [claim] }) };
}

/** When the driver was first asked to grow the claim's volume. */
async function callFor(world: World, { spec }: Claim): Promise<number> {
  const find = (): number | undefined =>
    world.driver.expansions.find(({ request }) => request.volumeId === spec?.volumeName)?.startedAt;
  return eventually('the call', find, PATIENT);
}

/** Asks `admit` as the API server would. */
async function review(
  { url }: LabFunction,
  path: string,
  request: object,
): Promise<{ allowed: boolean; patch?: string }> {
  const answer = await fetch(`${url}${path}?timeout=5s`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({
      apiVersion: 'admission.k8s.io/v1',
      kind: 'AdmissionReview',
      request: { uid: randomUUID(), ...request },
    }),
  });
  return ((await answer.json()) as { response: { allowed: boolean; patch?: string } }).response;
}

async function deniesRaise(admit: LabFunction, claim: Claim): Promise<boolean> {
  const object = { ...claim, spec: { ...claim.spec, resources: { requests: { storage: '1Ti' } } } };
  const request = { kind: { kind: CLAIMS.kind }, operation: 'UPDATE', namespace: claim.metadata.namespace };
  return !(await review(admit, '/validate', { ...request, object, oldObject: claim })).allowed;
}

async function holdsPod(admit: LabFunction, { metadata: { name, namespace } }: Claim): Promise<boolean> {
  const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: name } }];
  const object = {
    metadata: { name: 'new', namespace },
    spec: { containers: [{ name: 'app', image: 'app' }], volumes },
  };
  return (
    (await review(admit, '/mutate', { kind: { kind: PODS.kind }, operation: 'CREATE', namespace, object })).patch !==
    undefined
  );
}

export const bigObjects: Scenario = {
  async *run(bench) {
    const world = await offlineWorld(bench);
    // These names come last in a list, so that nothing is found before all the big objects have been read.
    const { claim: used } = await claimInUse(world, 'zz');
    await times(BIG_OBJECTS, () => world.claim({ bound: false, annotations: padding(250_000) }));
    await times(BIG_OBJECTS, () => world.pod({ phase: 'Running', annotations: padding(250_000) }));

    /** It has to sweep the claims to find the work, and to read the pods before it calls. */
    async function resizing(start: () => Promise<Program>): Promise<Program> {
      const claim = await world.raise(await world.claim({ name: `zz-${randomUUID()}` }), '2Gi');
      const program = await start();
      await callFor(world, claim);
      await world.until(CLAIMS, claim, ({ status }) => status?.capacity?.storage === '2Gi');
      return program;
    }
    async function pinged(name: string): Promise<Program> {
      const program = await startFunction(bench, name);
      await deliver(program, pingEvent());
      return program;
    }
    const workloads: Record<string, () => Promise<Program>> = {
      'serve admit': async () => {
        const admit = await startFunction(bench, 'admit');
        await times(32, () => deniesRaise(admit, used));
        await eventually('a verdict', () => deniesRaise(admit, used));
        return admit;
      },
      'serve expand': () => resizing(() => pinged('expand')),
      'serve health': () => pinged('health'),
      run: () => resizing(() => startFunction(bench, 'run')),
      sidecar: () => resizing(async () => await startResizer(bench, 'sidecar', world.driver)),
    };
    for (const [name, work] of Object.entries(workloads)) {
      const program = await work();
      const peak = memoryOf(program, 'VmHWM');
      await program.kill();
      yield {
        work: `Peak memory of \`${name}\` beside ${BIG_OBJECTS} claims and ${BIG_OBJECTS} pods of 250 kB`,
        ours: `${figure(peak)} MiB`,
        target: '< 200 MiB',
        met: peak < 200,
      };
    }
  },
};

export const manyPods: Scenario = {
  async *run(bench) {
    const world = await offlineWorld(bench);
    const { claim: used } = await claimInUse(world, 'zz');
    const waiting = await world.raise(await world.claim(), '2Gi');
    const spec = { nodeName: 'node-1', containers: [{ name: 'app', image: 'app' }] };
    const metadata = { generateName: 'app-', namespace: world.namespace, annotations: padding(4000) };
    await times(MANY_PODS, () => world.cluster.create(PODS, { metadata, spec }));

    const admit = await startFunction(bench, 'admit');
    const verdicts = { 'A denial': () => deniesRaise(admit, used), 'A hold': () => holdsPod(admit, waiting) };
    // The target is for a function that has been running for a while.
    await sleep(15 * SECOND);
    for (const [name, judge] of Object.entries(verdicts)) {
      const samples: number[] = [];
      let unjudged = 0;
      while (samples.length < 4 * bench.rounds)
        samples.push(await milliseconds(async () => (unjudged += Number(!(await judge())))));
      yield {
        work: `${name} beside ${counted(MANY_PODS)} pods of 5 kB in its namespace`,
        ours: `${spread(samples, 'ms')}; ${unjudged} of ${samples.length} unjudged`,
        target: '≤ 200 ms, all judged',
        met: percentile(samples, 1) <= 200 && unjudged === 0,
      };
    }
  },
};

export const stalledReads: Scenario = {
  audit: true,
  async *run(bench) {
    const world = await offlineWorld(bench);
    const { claim } = await claimInUse(world);
    const relay = await Relay.start(await kubeconfigOf(bench));
    bench.atEnd(() => relay.stop());
    const admit = await startFunction(bench, 'admit', { kubeconfig: relay.kubeconfig });
    const reviews: Promise<boolean>[] = [];
    async function reviewFor(duration: number): Promise<void> {
      const started = Date.now();
      for (let sent = 0; sent < (duration / SECOND) * REVIEWS_A_SECOND; sent++) {
        await sleep(started + (sent * SECOND) / REVIEWS_A_SECOND - Date.now());
        reviews.push(deniesRaise(admit, claim));
      }
    }

    await reviewFor(2 * SECOND);
    relay.answers = 'Stall';
    // In the first third, the reviews that are waiting for their answer reach their steady number.
    await reviewFor(STALL / 3);
    const before = memoryOf(admit, 'VmRSS');
    await reviewFor((2 * STALL) / 3);
    const growth = (memoryOf(admit, 'VmRSS') - before) / ((2 * STALL) / 3 / SECOND);
    await Promise.all(reviews);

    const reads = (): number => bench.lab.requestsBy(CONTENDER).filter(({ verb }) => verb !== 'watch').length;
    const readsBefore = reads();
    relay.resume();
    const recovery = await milliseconds(() => eventually('a verdict', () => deniesRaise(admit, claim), PATIENT));
    await sleep(2 * SECOND);
    const late = reads() - readsBefore;
    yield {
      work: `Memory while reads stall for ${STALL / SECOND} s under ${REVIEWS_A_SECOND} reviews a second`,
      ours: `${figure(growth)} MiB more each second`,
      target: 'flat (≤ 0.2)',
      met: growth <= 0.2,
    };
    yield {
      work: 'From the end of that stall to a verdict',
      ours: `${figure(recovery)} ms; ${late} reads`,
      target: '≤ 1 s, ≤ 50 reads',
      met: recovery <= SECOND && late <= 50,
    };
  },
};

/** Has the API server answer every new event with a 429 and a `Retry-After`. Returns how many it has refused. */
async function throttleEvents({ lab, atEnd }: Bench): Promise<() => number> {
  let refused = 0;
  const status = { code: 429, reason: 'TooManyRequests', details: { retryAfterSeconds: 8 } };
  const server = createServer(await lab.authority.issue(LOOPBACK_SERVER), (incoming, outgoing) => {
    void json(incoming).then((body) => {
      const { request, ...envelope } = body as { request: { uid: string } };
      refused++;
      outgoing.end(JSON.stringify({ ...envelope, response: { uid: request.uid, allowed: false, status } }));
    });
  });
  await once(server.listen(0, LOOPBACK), 'listening');
  atEnd(() => server.close().closeAllConnections());
  const url = `https://${LOOPBACK}:${(server.address() as AddressInfo).port}/`;
  const webhook = {
    name: 'throttle.example.com',
    clientConfig: { url, caBundle: btoa(lab.authority.keyPair.cert) },
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    rules: [{ operations: ['CREATE', 'UPDATE'], apiGroups: ['*'], apiVersions: ['*'], resources: ['events'] }],
  };
  await lab.admin.create(VALIDATING_WEBHOOK_CONFIGURATIONS, { metadata: { name: 'throttle' }, webhooks: [webhook] });
  await untilInEffect(lab.admin, VALIDATING_WEBHOOK_CONFIGURATIONS);
  return () => refused;
}

export const throttledEvents: Scenario = {
  async *run(bench) {
    const [noisy, quiet] = [await offlineWorld(bench), await offlineWorld(bench)];
    await startFunction(bench, 'run');

    /** Another driver's claims begin to wait, each with an event, and then ours is released. */
    async function releaseToCall(): Promise<number> {
      const { claim, pod } = await claimInUse(quiet);
      await quiet.until(CLAIMS, await quiet.raise(claim, '2Gi'), ({ status }) => status?.conditions);
      await times(NOISY_CLAIMS, async () => noisy.raise((await claimInUse(noisy)).claim, '2Gi'));
      await sleep(3 * SECOND);
      const released = Date.now();
      await quiet.remove(PODS, pod);
      return ((await callFor(quiet, claim)) - released) / SECOND;
    }

    const usual = await releaseToCall();
    const refused = await throttleEvents(bench);
    const throttled = await releaseToCall();
    if (refused() === 0) throw new Error('no event was throttled');
    yield {
      work: 'From release to the call, while every event gets a 429',
      ours: `${figure(throttled)} s`,
      other: `not throttled: ${figure(usual)} s`,
      target: 'at most 0.5 s more',
      met: throttled <= usual + 0.5,
    };
  },
};

export const gatedPods: Scenario = {
  async *run(bench) {
    const maxHold = 5;
    const [tenant, neighbor] = [await offlineWorld(bench, '30m'), await offlineWorld(bench, `${maxHold}s`)];
    /** It never detaches, so a hold for it lasts until `maxHold`. */
    async function stuckClaim(world: World): Promise<Claim> {
      const claim = await world.claim();
      await world.attach(claim);
      return world.raise(claim, '2Gi');
    }
    const heldPod = (world: World, claims: Claim[]): Promise<Pod> =>
      world.pod({ claims, node: null, labels: { [HELD_LABEL]: 'true' }, spec: { schedulingGates: [{ name: GATE }] } });

    const named = await times(NAMED_CLAIMS - 1, () => tenant.claim());
    await times(GATED_PODS, async () => heldPod(tenant, [...named, await stuckClaim(tenant)]));
    await startFunction(bench, 'run');

    const samples: number[] = [];
    while (samples.length < Math.min(bench.rounds, 3)) {
      const pod = await heldPod(neighbor, [await stuckClaim(neighbor)]);
      const isLifted = async (): Promise<boolean> => !(await neighbor.read(PODS, pod)).spec?.schedulingGates;
      samples.push((await milliseconds(() => eventually('the lift', isLifted, PATIENT))) / SECOND);
    }
    if (median(samples) < maxHold / 2) throw new Error('the hold ended before its time, so nothing was measured');
    yield {
      work: `A hold of ${maxHold} s beside ${GATED_PODS} gated pods that each name ${counted(NAMED_CLAIMS)} claims`,
      ours: spread(samples, 's'),
      target: `≤ ${maxHold + 2} s`,
      met: percentile(samples, 1) <= maxHold + 2,
    };
  },
};
