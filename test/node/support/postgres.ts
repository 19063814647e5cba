import type { ExecutionContext } from 'ava';
import { packageFile } from '../../../lib/util/package.ts';
import { Availability } from './availability.ts';
import { helm, kubectl, postgresImage, until } from './cluster.ts';
import type { LoopDriver } from './driver.ts';
import { claimOf, REPLICAS } from './stories.ts';
import { BIG, SMALL, Tenant } from './tenant.ts';

const CHART = packageFile('test/node/postgres');
// By its ordinal alone, this replica would go first.
const PRIMARY = 'db-2';
const STANDBYS = ['db-1', 'db-0'];

interface Write {
  id: string;
  at: number;
}

async function acknowledgedWrites(tenant: Tenant): Promise<Write[]> {
  const log = await tenant.kubectl('logs', 'client', '--timestamps');
  return [...log.matchAll(/^(\S+) ([0-9a-f-]{36})$/gm)].map(([, time, id]) => ({ id, at: Date.parse(time) }));
}

async function query(tenant: Tenant, pod: string, sql: string): Promise<string[]> {
  return (await tenant.kubectl('exec', pod, '--', 'psql', '-Atc', sql)).trim().split('\n');
}

function untilSynchronous(tenant: Tenant): Promise<unknown> {
  const sql = `SELECT application_name FROM pg_stat_replication WHERE state = 'streaming' AND sync_state = 'quorum' ORDER BY 1 DESC`;
  return until('two synchronous standbys', async () => (await query(tenant, PRIMARY, sql)).join() === STANDBYS.join());
}

function untilWriteAfter(tenant: Tenant, time: number): Promise<Write[]> {
  return until('an acknowledged write', async () => {
    const writes = await acknowledgedWrites(tenant);
    return writes.some(({ at }) => at > time) && writes;
  });
}

async function assertNoneLost(t: ExecutionContext, tenant: Tenant, writes: Write[]): Promise<void> {
  // A commit waits for one standby to store it, and for neither to replay it.
  const [position] = await query(tenant, PRIMARY, 'SELECT pg_current_wal_flush_lsn()');
  const hasReplayed = `SELECT pg_last_wal_replay_lsn() >= '${position}'`;
  for (const pod of STANDBYS)
    await until(`${pod} to replay`, async () => (await query(tenant, pod, hasReplayed))[0] === 't');
  for (const pod of REPLICAS) {
    const stored = new Set(await query(tenant, pod, 'SELECT id FROM writes'));
    const lost = writes.filter(({ id }) => !stored.has(id));
    t.deepEqual(lost, [], `${pod} has every acknowledged write`);
  }
}

/** One `helm upgrade` grows a primary and two synchronous standbys, while a client writes. */
export async function growPostgres(t: ExecutionContext, driver: LoopDriver): Promise<void> {
  const tenant = await Tenant.create(t, driver, REPLICAS.map(claimOf));
  const { namespace } = tenant;
  await kubectl('label', 'namespace', namespace, 'csi-expander.dev/hold=enabled', 'csi-expander.dev/edits=enabled');
  const values = `--set=image=${postgresImage},storageClass=${driver.name},primary=${PRIMARY},size=${SMALL}`;
  await helm('install', 'db', CHART, '-n', namespace, values);
  await tenant.ready(...REPLICAS);
  await untilSynchronous(tenant);
  await untilWriteAfter(tenant, 0);
  const before = await Promise.all(REPLICAS.map((pod) => tenant.disk(pod)));
  const seen = await Availability.watch(t, namespace, REPLICAS.length, 'app=db');

  await helm('upgrade', 'db', CHART, '-n', namespace, '--reuse-values', `--set=size=${BIG}`);
  for (const goal of ['create', 'condition=Ready'])
    await tenant.kubectl('wait', 'volumesize/statefulset-db', `--for=${goal}`, '--timeout=7m');

  await until('the watch to show every replica back', () => seen.downtimes.size === REPLICAS.length);
  t.log(seen.summary);
  t.deepEqual([...seen.downtimes.keys()], [...STANDBYS, PRIMARY]);
  t.like(seen, { stops: REPLICAS.length, fewest: 2 });
  for (const [at, pod] of REPLICAS.entries()) {
    await tenant.assertBigger(t, pod, claimOf(pod), before[at]);
    t.deepEqual(await tenant.callsFor(claimOf(pod)), ['grew']);
  }

  await untilSynchronous(tenant);
  const writes = await untilWriteAfter(tenant, seen.absenceOf(PRIMARY).to);
  for (const pod of STANDBYS) {
    const { from, to } = seen.absenceOf(pod);
    // The middle third, when the standby had certainly stopped and was not back yet.
    const third = (to - from) / 3;
    t.true(
      writes.some(({ at }) => at > from + third && at < to - third),
      `writes went on without ${pod}`,
    );
  }
  t.log(`${writes.length} writes were acknowledged`);
  await assertNoneLost(t, tenant, writes);
}
