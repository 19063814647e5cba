// The sidecar as a process: its start, its Lease, its end, and csi-resizer beside it.
import { copyFileSync, readFileSync, rmSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import test from 'ava';
import { minorVersionOf } from '../../lab/control-plane.ts';
import { sleep } from '../../lib/util/sleep.ts';
import { conditionOf } from '../../lib/api/records.ts';
import { resizerLeaseName } from '../../lib/kube/lease.ts';
import { CLAIMS, LEASES, ROLE_BINDINGS } from '../../lib/kube/objects.ts';
import { packageFile } from '../../lib/util/package.ts';
import { listeningPort, startCli } from '../../lab/cli.ts';
import { eventually } from '../../lab/eventually.ts';
import { reservePort } from '../../lab/ports.ts';
import { Program, runProgram, succeeded } from '../../lab/program.ts';
import { growsTo } from '../support/claims.ts';
import { barrier } from '../support/commands.ts';
import { newDriver, newFolder, newWorld, owned, testIf, testWith } from '../support/lab.ts';
import {
  attributesClass,
  grant,
  LEASE_NAMESPACE,
  leaseOf,
  logged,
  PUBLISHED,
  setClass,
  startCsiResizer,
  startSidecar,
  useSidecarLab,
} from '../support/sidecar.ts';

const lab = useSidecarLab();
const ONLINE = { advertises: ['ONLINE'], modifies: true };
const GI = 2 ** 30;

const election = (duration, deadline, period) => [
  '--leader-election',
  `--leader-election-lease-duration=${duration}`,
  `--leader-election-renew-deadline=${deadline}`,
  `--leader-election-retry-period=${period}`,
];
/** Neither a poll nor an expiry comes within a test's patience, so only the watch can explain a takeover. */
const GLACIAL = [...election('3h', '2h', '1h'), '--timeout=1h', '--retry-interval-start=1h', '--retry-interval-max=1h'];
const BRISK = election('10s', '8s', '500ms');
const HTTP = '--http-endpoint=127.0.0.1:0';

const get = async (port, path) => {
  const response = await fetch(`http://127.0.0.1:${port}${path}`);
  return { status: response.status, body: await response.text() };
};
const lockOf = (claim) => conditionOf(claim, 'csi-expander.dev/Lock');
const sizesAskedOf = (driver) => driver.expansions.map(({ request }) => request.capacityRange.requiredBytes / GI);
const timesLogged = (program, message) => program.logs.filter(({ msg }) => msg === message).length;

/** The driver's container in a second pod: another socket, and the same storage. */
const twinOf = (t, { driver }) => newDriver(t, { ...driver.settings, volumes: driver.volumes });

async function leaderAndStandby(t, flags, leaderFlags = flags) {
  const world = await newWorld(t, lab, ONLINE);
  const leader = await startSidecar(t, lab, world, { flags: leaderFlags });
  await logged(leader, 'leading');
  const twin = await twinOf(t, world);
  const standby = await startSidecar(t, lab, world, { flags, endpoint: twin.endpoint });
  await logged(standby, 'standing by');
  return { world, leader, standby, twin };
}

async function raised(world, size = '3Gi') {
  const claim = await world.claim();
  await world.raise(claim, size);
  return claim;
}

// What each driver's own manifest passes to csi-resizer. SOCKET and HTTP stand for its addresses.
for (const [driver, line] of Object.entries({
  'AWS EBS':
    '--timeout=60s --extra-modify-metadata --csi-address=SOCKET --v=2 --handle-volume-inuse-error=false --leader-election=true --kube-api-qps=20 --kube-api-burst=100 --workers=100 --retry-interval-max=30m',
  'Azure Disk':
    '-csi-address=SOCKET -v=2 -leader-election --leader-election-namespace=storage -handle-volume-inuse-error=false -feature-gates=RecoverVolumeExpansionFailure=true,VolumeAttributesClass=true -timeout=240s --retry-interval-max=30m',
  'GCE PD':
    '--v=5 --csi-address=SOCKET --http-endpoint=HTTP --leader-election --leader-election-namespace=storage --handle-volume-inuse-error=false',
  Cinder: '--csi-address=SOCKET --timeout=3m --handle-volume-inuse-error=false --leader-election=true',
  vSphere:
    '--v=4 --timeout=300s --handle-volume-inuse-error=false --csi-address=SOCKET --kube-api-qps=100 --kube-api-burst=100 --leader-election --leader-election-lease-duration=120s --leader-election-renew-deadline=60s --leader-election-retry-period=30s --feature-gates=RecoverVolumeExpansionFailure=false',
})) {
  test(`with no command, the arguments of ${driver} start a working sidecar`, async (t) => {
    const world = await newWorld(t, lab, ONLINE);
    const args = line.replace('SOCKET', world.driver.address.path).replace('HTTP', '127.0.0.1:0').split(' ');
    const kubeconfig = await lab.kubeconfigForUser('resizer', PUBLISHED);
    const sidecar = owned(t, startCli(args, { kubeconfig, env: { POD_NAMESPACE: LEASE_NAMESPACE } }));
    const { identity } = await logged(sidecar, 'leading');
    await growsTo(world, await raised(world), '3Gi');

    t.is((await leaseOf(world)).spec.holderIdentity, identity);
    const notices = sidecar.logs.filter(({ msg }) => msg.startsWith('--kube-api-qps does nothing'));
    t.is(notices.length, Number(line.includes('--kube-api-qps')));
    t.like(await sidecar.stop(), { code: 0, stderr: '' });
  });
}

test('it waits for a driver that is absent and then not ready, alive to probes and away from the Lease', async (t) => {
  const world = await newWorld(t, lab, { ...ONLINE, ready: false });
  world.driver.unplug();
  const claim = await raised(world);
  const sidecar = await startSidecar(t, lab, world, { flags: ['--leader-election', HTTP] });
  const waitsFor = (cause) => sidecar.until(cause, () => sidecar.logs.some((line) => line.cause === cause));

  await waitsFor('no socket');
  t.deepEqual(await get(await listeningPort(sidecar, {}), '/healthz/leader-election'), { status: 200, body: 'ok' });
  await world.driver.restart();
  await waitsFor('it says that it is not ready');
  t.is(await leaseOf(world), undefined);
  world.driver.settings.ready = true;
  await growsTo(world, claim, '3Gi');
});

test('SIGTERM ends the wait for a driver that never answers', async (t) => {
  const world = await newWorld(t, lab, ONLINE);
  world.driver.always('Probe', { hang: true });
  const sidecar = await startSidecar(t, lab, world, { flags: ['--timeout=1h'] });
  await sidecar.until('a probe', () => world.driver.calls.length);
  t.like(await sidecar.stop(), { code: 0, stderr: '' });
});

test('a driver that has no use for a resizer is an error', async (t) => {
  const world = await newWorld(t, lab, { controllerExpands: false, nodeExpands: false });
  const { code, stderr } = await (await startSidecar(t, lab, world)).ended;
  t.is(code, 1);
  t.regex(stderr, /neither expand nor modify.*remove this container/);
});

test('without leader election it takes no Lease, and still exits when the driver is lost', async (t) => {
  const world = await newWorld(t, lab, ONLINE);
  const sidecar = await startSidecar(t, lab, world);
  await growsTo(world, await raised(world), '3Gi');
  t.is(await leaseOf(world), undefined);
  world.driver.kill();
  t.like(await sidecar.ended, { code: 1, stderr: 'error: the connection to the driver was lost: see its log\n' });
});

test('--workers bounds the calls, and --timeout is their deadline', async (t) => {
  const world = await newWorld(t, lab, ONLINE);
  const claims = await Promise.all([1, 2, 3, 4, 5].map(() => raised(world)));
  const twoAtOnce = eventually('two calls', () => world.driver.expansions.length >= 2);
  world.driver.always('ControllerExpandVolume', { until: twoAtOnce.then(() => sleep(500)) });
  await startSidecar(t, lab, world, { flags: ['--workers=2', '--timeout=10m'] });
  for (const claim of claims) await growsTo(world, claim, '3Gi');
  t.is(world.driver.mostAtOnce('ControllerExpandVolume'), 2);
  for (const { startedAt, deadline } of world.driver.expansions) t.is(Math.round((deadline - startedAt) / 60_000), 10);
});

test('only the leader calls, and the metrics tell who that is', async (t) => {
  const flags = [...GLACIAL, HTTP, '--metrics-path=/stats', '--leader-election-labels=role:resizer'];
  const { world, leader, standby, twin } = await leaderAndStandby(t, flags);
  await growsTo(world, await raised(world), '3Gi');
  t.deepEqual([sizesAskedOf(world.driver), sizesAskedOf(twin)], [[3], []]);
  t.like(await leaseOf(world), {
    metadata: { labels: { role: 'resizer' } },
    spec: { leaseDurationSeconds: 3 * 3600, leaseTransitions: 0 },
  });

  const [ofLeader, ofStandby] = await Promise.all(
    [leader, standby].map(async (sidecar) => (await get(await listeningPort(sidecar, {}), '/stats')).body.split('\n')),
  );
  const labels = `driver_name="${world.driverName}",grpc_status_code="OK",method_name="/csi.v1.Controller/ControllerExpandVolume"`;
  t.true(ofLeader.includes(`csi_sidecar_operations_seconds_count{${labels}} 1`));
  t.true(ofLeader.includes('leader_election_master_status{name=""} 1'));
  t.true(ofStandby.includes('leader_election_master_status{name=""} 0'));
});

test("when the leader's driver dies in a call, the standby repeats it with no wait for a Lease, lock or backoff", async (t) => {
  const { world, leader, standby, twin } = await leaderAndStandby(t, GLACIAL);
  world.driver.always('ControllerExpandVolume', { hang: true });
  const claim = await raised(world);
  await leader.until('the call', () => world.driver.expansions.length);
  world.driver.kill();

  t.is((await leader.ended).code, 1);
  t.is(lockOf(await growsTo(world, claim, '3Gi')), undefined);
  t.deepEqual(sizesAskedOf(twin), [3]);
  const { identity } = await logged(standby, 'leading');
  t.like((await leaseOf(world)).spec, { holderIdentity: identity, leaseTransitions: 1 });
});

test('a standby whose driver dies exits, and leaves the Lease as it is', async (t) => {
  const { world, standby, twin } = await leaderAndStandby(t, GLACIAL);
  const before = await leaseOf(world);
  twin.kill();
  t.is((await standby.ended).code, 1);
  t.deepEqual(await leaseOf(world), before);
});

test('on SIGTERM the leader keeps the Lease until its call is recorded, and starts no other', async (t) => {
  const { world, leader, twin } = await leaderAndStandby(t, [...election('3h', '2h', '500ms'), '--timeout=1h']);
  const { until, open: answer } = barrier();
  world.driver.always('ControllerExpandVolume', { until });
  const first = await raised(world);
  await leader.until('the call', () => world.driver.expansions.length);
  const ended = leader.stop();
  await logged(leader, 'stopping');

  const second = await raised(world, '4Gi');
  const { spec: before } = await leaseOf(world);
  await eventually('a renewal', async () => (await leaseOf(world)).spec.renewTime !== before.renewTime);
  t.is((await leaseOf(world)).spec.holderIdentity, (await logged(leader, 'leading')).identity);
  answer();

  t.is((await ended).code, 0);
  t.is((await world.read(CLAIMS, first)).status.capacity.storage, '3Gi');
  await growsTo(world, second, '4Gi');
  t.deepEqual([sizesAskedOf(world.driver), sizesAskedOf(twin)], [[3], [4]]);
});

test("a killed leader's Lease and lock expire, and the standby finishes its call", async (t) => {
  const { world, leader, twin } = await leaderAndStandby(t, GLACIAL, BRISK);
  world.driver.always('ControllerExpandVolume', { hang: true });
  const claim = await raised(world);
  await leader.until('the call', () => world.driver.expansions.length);
  await leader.kill();
  await growsTo(world, claim, '3Gi');
  t.true(twin.expansions[0].startedAt >= world.driver.expansions[0].deadline);
});

test('a leader that was frozen past its Lease makes no call when it wakes', async (t) => {
  const { world, leader, standby, twin } = await leaderAndStandby(t, GLACIAL, BRISK);
  leader.child.kill('SIGSTOP');
  await logged(standby, 'leading');
  // The standby is frozen in turn, so that only the old leader could take this claim.
  standby.child.kill('SIGSTOP');
  const claim = await raised(world);
  leader.child.kill('SIGCONT');
  await logged(leader, 'standing by');
  standby.child.kill('SIGCONT');
  await growsTo(world, claim, '3Gi');
  t.deepEqual([sizesAskedOf(world.driver), sizesAskedOf(twin)], [[], [3]]);
});

test('a leader that cannot renew stops calling, then fails its health check, and resumes when it can', async (t) => {
  const world = await newWorld(t, lab, ONLINE);
  const group = world.namespace;
  await grant(lab, 'leases', group, LEASE_NAMESPACE);
  const sidecar = await startSidecar(t, lab, world, {
    flags: [...election('5s', '4s', '500ms'), HTTP],
    rights: ['volumes', 'pods', group],
  });
  await logged(sidecar, 'leading');
  const port = await listeningPort(sidecar, {});
  const health = (status) =>
    sidecar.until(`health ${status}`, async () => (await get(port, '/healthz/leader-election')).status === status);

  await lab.admin.delete(ROLE_BINDINGS, { namespace: LEASE_NAMESPACE, name: group });
  await sidecar.until('a refusal', () => sidecar.logs.some(({ msg }) => msg.startsWith('cannot use the Lease')));
  await sidecar.until(
    'its term to end',
    () => timesLogged(sidecar, 'no longer leading') === timesLogged(sidecar, 'leading'),
  );
  const claim = await raised(world);
  await health(500);
  t.deepEqual(sizesAskedOf(world.driver), []);

  await grant(lab, 'leases', group, LEASE_NAMESPACE);
  await growsTo(world, claim, '3Gi');
  await health(200);
});

test('a leader steps down as soon as another name is in the Lease', async (t) => {
  const world = await newWorld(t, lab, ONLINE);
  const sidecar = await startSidecar(t, lab, world, { flags: GLACIAL });
  await logged(sidecar, 'leading');
  const { metadata } = await leaseOf(world);
  await lab.admin.patch(LEASES, metadata, { spec: { holderIdentity: 'usurper' } });
  await logged(sidecar, 'no longer leading');
  t.like(await logged(sidecar, 'standing by'), { holder: 'usurper' });

  await lab.admin.delete(LEASES, metadata);
  await growsTo(world, await raised(world), '3Gi');
});

test("a Lease is judged by our own clock, however far behind its holder's is", async (t) => {
  const world = await newWorld(t, lab, ONLINE);
  await lab.admin.create(LEASES, {
    metadata: { namespace: LEASE_NAMESPACE, name: resizerLeaseName(world.driverName) },
    spec: { holderIdentity: 'slow-clock', leaseDurationSeconds: 4, renewTime: '2001-01-01T00:00:00.000000Z' },
  });
  const sidecar = await startSidecar(t, lab, world, { flags: GLACIAL });
  const [waiting, leading] = [await logged(sidecar, 'connected to the driver'), await logged(sidecar, 'leading')];
  t.true(Date.parse(leading.time) - Date.parse(waiting.time) >= 4000);
});

test('a Lease in a namespace that does not exist is explained', async (t) => {
  const world = await newWorld(t, lab, ONLINE);
  const flags = ['--leader-election', '--leader-election-namespace=nowhere'];
  const sidecar = await startSidecar(t, lab, world, { flags, rights: ['system:masters'] });
  await sidecar.until('the cause', () => sidecar.logs.some(({ cause }) => cause === 'there is no namespace nowhere'));
  t.is((await sidecar.stop()).code, 0);
});

const withCsiResizer = testWith('CSI_RESIZER_BIN');
const PATIENT = [...election('20s', '15s', '1s'), '--timeout=1h'];
const csiResizerLeads = (world) =>
  eventually(
    'csi-resizer to lead',
    async () => (await leaseOf(world))?.spec.holderIdentity === hostname().replace(/[^a-z\d-]/gi, '-'),
  );

withCsiResizer('on one Lease, each takes over a half-finished resize and class change from the other', async (t) => {
  const world = await newWorld(t, lab, ONLINE);
  const [theirs, ours] = [world.driver, await twinOf(t, world)];
  const [sized, classed] = [await world.claim(), await world.claim()];
  const withClass = minorVersionOf(lab.binaries.apiServer) >= 34;
  if (!withClass) t.log('NOT RUN: the class change, because csi-resizer needs the v1 API of Kubernetes 1.34 for it');
  const script = (driver, step) => {
    for (const method of ['ControllerExpandVolume', 'ControllerModifyVolume']) driver.always(method, step);
  };
  /** The driver does the work and dies before it can say so. */
  async function interrupt(driver, gi, tier) {
    script(driver, { hang: true });
    const before = driver.calls.length;
    await world.raise(sized, `${gi}Gi`);
    if (withClass) await setClass(world, classed, await attributesClass(world, tier, { tier }));
    await eventually(
      'the calls',
      () => driver.calls.slice(before).filter(({ request }) => request.volumeId).length === (withClass ? 2 : 1),
    );
    driver.volumes.grow(sized.spec.volumeName, BigInt(gi * GI));
    driver.kill();
    script(driver, {});
  }
  async function finished(gi, tier) {
    const { status } = await growsTo(world, sized, `${gi}Gi`);
    t.is(status.allocatedResourceStatuses, undefined);
    t.false(status.conditions?.some(({ type }) => !type.includes('/')) ?? false);
    t.is((await world.volumeOf(sized)).spec.capacity.storage, `${gi}Gi`);
    if (!withClass) return;
    await world.until(CLAIMS, classed, (claim) => claim.status.currentVolumeAttributesClassName?.endsWith(tier));
    t.deepEqual(world.driver.volumes.parameters.get(classed.spec.volumeName), { tier });
  }

  const first = await startCsiResizer(t, lab, world, { flags: PATIENT });
  await csiResizerLeads(world);
  const sidecar = await startSidecar(t, lab, world, { flags: PATIENT, endpoint: ours.endpoint });
  await logged(sidecar, 'standing by');
  await interrupt(theirs, 3, 'gold');
  await first.kill();
  t.deepEqual(sizesAskedOf(ours), []);
  await finished(3, 'gold');

  await theirs.restart();
  const second = await startCsiResizer(t, lab, world, { flags: [...PATIENT, '-v=3'] });
  await second.until('it to stand by', () => /New leader detected/.test(second.output));
  await interrupt(ours, 5, 'tin');
  t.is((await sidecar.ended).code, 1);
  await csiResizerLeads(world);
  await finished(5, 'tin');
  t.deepEqual(
    [sizesAskedOf(theirs), sizesAskedOf(ours)].map((sizes) => [...new Set(sizes)]),
    [
      [3, 5],
      [3, 5],
    ],
  );
  t.is((await leaseOf(world)).spec.leaseTransitions, 2);

  // csi-resizer leaves our conditions where they are. They go when we are back.
  await second.kill();
  await ours.restart();
  await startSidecar(t, lab, world, { flags: ['--timeout=1h'], endpoint: ours.endpoint });
  for (const claim of [sized, classed]) await world.until(CLAIMS, claim, ({ status }) => !status.conditions?.length);
});

for (const name of ['plain.csi.test', 'cinder.csi.openstack.org']) {
  withCsiResizer(`for ${name}, our series for a resize are csi-resizer's`, async (t) => {
    const world = await newWorld(t, lab, { ...ONLINE, name });
    const series = [];
    for (const start of [startSidecar, startCsiResizer]) {
      const port = await reservePort();
      const flags = ['--leader-election', `--http-endpoint=127.0.0.1:${port}`];
      const resizer = await start(t, lab, world, { flags });
      world.driver.next('ControllerExpandVolume', { code: 'RESOURCE_EXHAUSTED' });
      await growsTo(world, await raised(world), '3Gi');
      t.deepEqual(await get(port, '/healthz/leader-election'), { status: 200, body: 'ok' });

      const lines = (await get(port, '/metrics')).body.split('\n');
      const wanted = /^csi_sidecar_.*ControllerExpandVolume|^leader_election_master_status|^process_start_time_seconds/;
      const inOrder = (line: string) => line.replace(/ \S+$/, '').split(/[{},]/).sort().join(' ');
      series.push(
        lines
          .filter((line) => wanted.test(line))
          .map(inOrder)
          .sort(),
      );
      await resizer.stop();
    }
    t.is(series[0].length, 2 * 16 + 2);
    t.deepEqual(series[0], series[1]);
  });
}

const AS_FIRST_PROCESS = ['--map-root-user', '--pid', '--fork', '--kill-child'];

testIf(
  'unshare',
  ...AS_FIRST_PROCESS,
  'true',
)("as a container's first process, it hears a SIGTERM that comes while it starts", async (t) => {
  // Reading this stops it in the middle of its start, before it listens for signals.
  const kubeconfig = join(newFolder(t), 'pipe');
  succeeded(await runProgram('mkfifo', [kubeconfig]));
  const line = [process.execPath, packageFile('dist/cli.js'), 'sidecar', `--kubeconfig=${kubeconfig}`];
  const container = owned(t, new Program('unshare', [...AS_FIRST_PROCESS, ...line]));
  const pipe = await open(kubeconfig, 'w');
  const { pid } = container.child;
  process.kill(Number(readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8')), 'SIGTERM');
  // It reads its kubeconfig again, for a second client.
  rmSync(kubeconfig);
  copyFileSync(lab.kubeconfig, kubeconfig);
  await pipe.writeFile(readFileSync(lab.kubeconfig));
  await pipe.close();

  await eventually('it to exit', () => !container.running);
  t.like(await container.ended, { code: 0 });
});
