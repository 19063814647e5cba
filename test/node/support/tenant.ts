import { randomUUID } from 'node:crypto';
import type { ExecutionContext } from 'ava';
import { parseBytes } from '../../../lib/util/quantity.ts';
import { driverImage, get, kubectl, kubectlOn, tryKubectl, until } from './cluster.ts';
import type { LoopDriver } from './driver.ts';

// XFS makes no file system under 300 MiB.
export const SMALL = '320Mi';
export const BIG = '640Mi';

// A database in miniature: it appends the next number to its log twice a second, and dies when its disk is nearly full.
const WRITER = `
  trap 'exit 0' TERM
  cd /data
  [ -f seed ] || head -c 1048576 /dev/urandom > seed
  touch log
  n=$(wc -l < log)
  while [ "$(stat -f -c %a .)" -gt 2500 ]; do
    echo $((n += 1)) >> log && sync log && touch /tmp/ready
    sleep 0.5
  done
  echo the disk is full; exit 1`;

interface Sizes {
  small: string;
  big: string;
}

export interface Disk {
  /** As df reports it. */
  kibibytes: number;
  seed: string;
  log: number[];
}

/** A namespace of one story's own, with volumes of a driver, whose pods go when the story ends. */
export class Tenant {
  readonly namespace = `story-${randomUUID().slice(0, 8)}`;
  readonly driver: LoopDriver;
  readonly #sizes: Sizes;

  private constructor(driver: LoopDriver, sizes: Sizes) {
    this.driver = driver;
    this.#sizes = sizes;
  }

  static async create(
    t: ExecutionContext,
    driver: LoopDriver,
    claims: string[],
    sizes = { small: SMALL, big: BIG },
  ): Promise<Tenant> {
    const tenant = new Tenant(driver, sizes);
    const { namespace } = tenant;
    const metadata = { name: namespace, labels: driver.labels };
    await kubectlOn(['create'], [{ apiVersion: 'v1', kind: 'Namespace', metadata }]);
    // The namespace goes with the driver. Its end would restart ApiServerSources, and the next story would lose events.
    t.teardown(async () => {
      if (!t.passed) t.log(await tenant.kubectl('get', 'pods,pvc,volumesizes,events', '--output=wide'));
      await tenant.kubectl('delete', 'volumesizes,statefulsets,pods,pvc', '--all', '--wait=false');
    });
    await until('the default service account', () => tenant.get('serviceaccount/default'));
    await tenant.create(...claims.flatMap((claim) => tenant.#volumeAndClaim(claim)));
    await tenant.kubectl('wait', 'pvc', '--all', '--for=jsonpath={.status.phase}=Bound', '--timeout=2m');
    return tenant;
  }

  kubectl = (...args: string[]) => kubectl('-n', this.namespace, ...args);
  get = (...args: string[]) => get('-n', this.namespace, ...args);
  create = (...objects: object[]) => kubectlOn(['-n', this.namespace, 'create'], objects);
  volumeOf = (claim: string) => `${this.namespace}-${claim}`;
  callsFor = (claim: string) => this.driver.callsFor(this.volumeOf(claim));
  allowHolds = () => kubectl('label', 'namespace', this.namespace, 'csi-expander.dev/hold=enabled');

  get claimSpec() {
    return {
      accessModes: ['ReadWriteOnce'],
      storageClassName: this.driver.name,
      resources: { requests: { storage: this.#sizes.small } },
    };
  }

  /** The spec of a pod that writes to its volume "data". */
  writer(claim?: string) {
    const container = {
      name: 'writer',
      image: driverImage,
      command: ['sh', '-c', WRITER],
      readinessProbe: { exec: { command: ['test', '-f', '/tmp/ready'] }, periodSeconds: 2, timeoutSeconds: 20 },
      volumeMounts: [{ name: 'data', mountPath: '/data' }],
    };
    const volumes = claim ? [{ name: 'data', persistentVolumeClaim: { claimName: claim } }] : [];
    return { nodeSelector: { 'example.com/loop-disks': 'true' }, containers: [container], volumes };
  }

  /** The StatefulSet "db", whose pods each have a claim "data". */
  statefulSet(settings: object, pod: object = this.writer()) {
    const labels = { app: 'db' };
    const spec = {
      ...settings,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: pod },
      volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: this.claimSpec }],
    };
    return { apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name: 'db' }, spec };
  }

  async ready(...pods: string[]): Promise<void> {
    const wait = () => this.kubectl('wait', 'pod', ...pods, '--for=condition=Ready', '--timeout=20s');
    await until(`${pods.join(', ')} to be ready`, wait);
  }

  /** Asks for the bigger size. It resolves whether or not that is admitted. */
  raise(claim: string, ...flags: string[]) {
    const patch = JSON.stringify({ spec: { resources: { requests: { storage: this.#sizes.big } } } });
    return tryKubectl('-n', this.namespace, 'patch', 'pvc', claim, '--patch', patch, ...flags);
  }

  async disk(pod: string): Promise<Disk> {
    const script =
      "df -Pk /data | awk 'NR == 2 { print $2 }'; sha256sum < /data/seed; [ ! -f /data/log ] || cat /data/log";
    const [kibibytes, seed, ...log] = (await this.kubectl('exec', pod, '--', 'sh', '-c', script)).trim().split('\n');
    return { kibibytes: Number(kibibytes), seed, log: log.map(Number) };
  }

  /** The pod sees the disk that it had before, and that is bigger now. */
  async assertBigger(t: ExecutionContext, pod: string, claim: string, before: Disk): Promise<Disk> {
    const { status } = await until(`${claim} to report ${this.#sizes.big}`, async () => {
      const latest = await this.get('pvc', claim);
      return latest.status.capacity.storage === this.#sizes.big && latest;
    });
    const after = await this.disk(pod);
    t.true(after.kibibytes > before.kibibytes * 1.9, `df went from ${before.kibibytes} to ${after.kibibytes} KiB`);
    t.is(after.seed, before.seed);
    t.is(status.allocatedResourceStatuses, undefined);
    return after;
  }

  /** The writer sees a bigger disk, with everything that was on it before, and no gap in what it has written since. */
  async assertGrown(t: ExecutionContext, pod: string, claim: string, before: Disk): Promise<void> {
    const after = await this.assertBigger(t, pod, claim, before);
    t.true(after.log.length > before.log.length);
    t.true(
      after.log.every((number, at) => number === at + 1),
      'the log has no gap',
    );
  }

  #volumeAndClaim(claim: string): object[] {
    const name = this.volumeOf(claim);
    const volumeAttributes = { bytes: String(parseBytes(this.#sizes.small)) };
    const volume = {
      accessModes: ['ReadWriteOnce'],
      storageClassName: this.driver.name,
      capacity: { storage: this.#sizes.small },
      claimRef: { namespace: this.namespace, name: claim },
      csi: { driver: this.driver.name, volumeHandle: name, fsType: 'xfs', volumeAttributes },
    };
    return [
      { apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name, labels: this.driver.labels }, spec: volume },
      { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: claim }, spec: this.claimSpec },
    ];
  }
}
