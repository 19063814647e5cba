import type { ExecutionContext } from 'ava';
import { packageFile } from '../../../lib/util/package.ts';
import { Availability } from './availability.ts';
import { helm, kubectl, postgresImage, until } from './cluster.ts';
import type { LoopDriver } from './driver.ts';
import { claimOf } from './stories.ts';
import { BIG, SMALL, Tenant } from './tenant.ts';

export const CHART = packageFile('test/node/postgres');

interface Layout {
  primary: string;
  /** In the order of their restarts. */
  standbys: string[];
  /** Each has a StatefulSet of its own. */
  components?: string[];
}

// In both, the primary would go first by its ordinal or its name alone.
export const ONE_SET: Layout = { primary: 'db-2', standbys: ['db-1', 'db-0'] };
export const TWO_SETS: Layout = { primary: 'db-primary-0', standbys: ['db-read-0'], components: ['primary', 'read'] };
const ALONE: Layout = { primary: 'db-primary-0', standbys: [], components: ['primary'] };

interface Write {
  id: string;
  at: number;
}

async function acknowledgedWrites(tenant: Tenant): Promise<Write[]> {
  const log = await tenant.kubectl('logs', 'client', '--timestamps');
  return [...log.matchAll(/^(\S+) ([0-9a-f-]{36})$/gm)].map(([, time, id]) => ({ id, at: Date.parse(time) }));
}

export async function query(tenant: Tenant, pod: string, sql: string): Promise<string[]> {
  return (await tenant.kubectl('exec', pod, '--', 'psql', '-Atc', sql)).trim().split('\n');
}

function untilSynchronous(tenant: Tenant, { primary, standbys }: Layout): Promise<unknown> {
  const sql = `SELECT application_name FROM pg_stat_replication WHERE state = 'streaming' AND sync_state = 'quorum' ORDER BY 1 DESC`;
  return until('synchronous standbys', async () => (await query(tenant, primary, sql)).join() === standbys.join());
}

export function untilWriteAfter(tenant: Tenant, time: number): Promise<Write[]> {
  return until('an acknowledged write', async () => {
    const writes = await acknowledgedWrites(tenant);
    return writes.some(({ at }) => at > time) && writes;
  });
}

export async function assertNoneLost(
  t: ExecutionContext,
  tenant: Tenant,
  { primary, standbys }: Layout,
  writes: Write[],
): Promise<void> {
  // A commit waits for one standby to store it, and for neither to replay it.
  const [position] = await query(tenant, primary, 'SELECT pg_current_wal_flush_lsn()');
  const hasReplayed = `SELECT pg_last_wal_replay_lsn() >= '${position}'`;
  for (const pod of standbys)
    await until(`${pod} to replay`, async () => (await query(tenant, pod, hasReplayed))[0] === 't');
  for (const pod of [primary, ...standbys]) {
    const stored = new Set(await query(tenant, pod, 'SELECT id FROM writes'));
    const lost = writes.filter(({ id }) => !stored.has(id));
    t.deepEqual(lost, [], `${pod} has every acknowledged write`);
  }
}

/** Resolves once the client's writes are acknowledged. */
async function installPostgres(t: ExecutionContext, driver: LoopDriver, layout: Layout): Promise<Tenant> {
  const { primary, standbys, components } = layout;
  const tenant = await Tenant.create(t, driver, [primary, ...standbys].map(claimOf));
  const { namespace } = tenant;
  await kubectl('label', 'namespace', namespace, 'csi-expander.dev/hold=enabled', 'csi-expander.dev/edits=enabled');
  const values = {
    image: postgresImage,
    storageClass: driver.name,
    size: SMALL,
    primary,
    components,
    alone: standbys.length === 0,
  };
  await helm('install', 'db', CHART, '-n', namespace, `--set-json=${JSON.stringify(values)}`);
  await tenant.ready(primary, ...standbys);
  await untilSynchronous(tenant, layout);
  await untilWriteAfter(tenant, 0);
  return tenant;
}

/** One `helm upgrade` grows a primary and its synchronous standbys, while a client writes. */
export async function growPostgres(t: ExecutionContext, driver: LoopDriver, layout: Layout): Promise<void> {
  const { primary, standbys, components } = layout;
  const pods = [...standbys, primary];
  const tenant = await installPostgres(t, driver, layout);
  const { namespace } = tenant;
  const before = await Promise.all(pods.map((pod) => tenant.disk(pod)));
  const seen = await Availability.watch(t, namespace, pods.length, 'app=db');

  await helm('upgrade', 'db', CHART, '-n', namespace, '--reuse-values', `--set=size=${BIG}`);
  for (const set of components?.map((component) => `db-${component}`) ?? ['db'])
    for (const goal of ['create', 'condition=Ready'])
      await tenant.kubectl('wait', `volumesize/statefulset-${set}`, `--for=${goal}`, '--timeout=7m');

  await until('the watch to show every replica back', () => seen.downtimes.size === pods.length);
  t.log(seen.summary);
  t.deepEqual([...seen.downtimes.keys()], pods);
  t.like(seen, { stops: pods.length, fewest: standbys.length });
  for (const [at, pod] of pods.entries()) {
    await tenant.assertBigger(t, pod, claimOf(pod), before[at]);
    t.deepEqual(await tenant.callsFor(claimOf(pod)), ['grew']);
  }

  await untilSynchronous(tenant, layout);
  const writes = await untilWriteAfter(tenant, seen.absenceOf(primary).to);
  // A commit waits for an only standby.
  for (const pod of standbys.length > 1 ? standbys : []) {
    const { from, to } = seen.absenceOf(pod);
    // The middle third, when the standby had certainly stopped and was not back yet.
    const third = (to - from) / 3;
    t.true(
      writes.some(({ at }) => at > from + third && at < to - third),
      `writes went on without ${pod}`,
    );
  }
  t.log(`${writes.length} writes were acknowledged`);
  await assertNoneLost(t, tenant, layout, writes);
}

// The log's next segment finds no room.
const BURST = `
  fallocate -l $(( ($(stat -f -c %a /data) - 100) * 4096 )) /data/ballast
  cat /dev/zero > /data/rest
  while psql -qc 'INSERT INTO writes VALUES (gen_random_uuid())' -c 'SELECT pg_switch_wal()'; do :; done`;

/** A burst fills the disk of a lone server, which then exits at each start. It sets no termination message. */
export async function rescuePostgres(t: ExecutionContext, driver: LoopDriver): Promise<void> {
  const { primary } = ALONE;
  const tenant = await installPostgres(t, driver, ALONE);
  const before = await tenant.disk(primary);

  // The server's death may cut this short.
  await tenant.kubectl('exec', primary, '--', 'sh', '-c', BURST).catch(() => {});
  const fullAt = Date.now();
  const { lastState } = await until('a crash loop', async () => {
    const [status] = (await tenant.get(`pod/${primary}`)).status.containerStatuses;
    return status.state.waiting?.reason === 'CrashLoopBackOff' && status;
  });
  t.like(lastState.terminated, { reason: 'Error', message: undefined });
  // Only now, because samples are so frequent here that one might catch the burst before the server has exited.
  const spec = { target: { kind: 'StatefulSet', name: 'db-primary' }, auto: { limit: '5Gi' } };
  await tenant.create({ apiVersion: 'csi-expander.dev/v1alpha1', kind: 'VolumeSize', metadata: { name: 'db' }, spec });

  const writes = await untilWriteAfter(tenant, Date.now());
  t.log(`It served again ${Math.round((Date.now() - fullAt) / 1000)} s after the burst`);
  t.log(await tenant.kubectl('get', 'events', '--field-selector=involvedObject.kind=VolumeSize'));
  t.like((await tenant.get('volumesize/db')).status.auto, { size: '1Gi', cause: { unmeasured: undefined } });
  t.deepEqual(await tenant.callsFor(claimOf(primary)), ['grew']);
  t.is((await tenant.disk(primary)).seed, before.seed);
  await assertNoneLost(t, tenant, ALONE, writes);
}
