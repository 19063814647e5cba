// The stories that every install must pass.
import test, { type ExecutionContext } from 'ava';
import pLimit from 'p-limit';
import { lackingHelm, stories } from './cluster.ts';
import { LoopDriver } from './driver.ts';
import { useInstall, type Install } from './install.ts';
import { growAndMove, lackingSpareNode } from './move.ts';
import { growUnderOperator } from './operator.ts';
import { growPostgres, ONE_SET, TWO_SETS } from './postgres.ts';
import {
  growAfterDeferral,
  growAfterDenial,
  growByVolumeSize,
  growCrashingReplica,
  growRefusedClaim,
  growStatefulSet,
  proveWebhooks,
  removeBridge,
  restartNeverReadyDriver,
} from './stories.ts';

type Story = (t: ExecutionContext) => Promise<void>;

interface Variant {
  /** Waits until the function that is about to get a request has no pod. */
  untilAtZero?: () => Promise<void>;
  /** Gets the longest downtime of a replica in the VolumeSize story, in seconds. */
  onDowntime?: (t: ExecutionContext, seconds: number) => Promise<void>;
}

// A story mostly waits for the kubelet's reports. More than three at once would starve a small machine.
const limit = pLimit(3);
const begun: Promise<void>[] = [];

/** ava runs these first, one at a time. */
const alone = test.serial;

/** For a story that changes nothing that another one uses. ava's time for it includes its wait in the queue. */
function together(title: string, story: Story, lacking: string | false = false): void {
  stories(title, lacking, () =>
    test(title, (t) => {
      const told = limit(() => story(t));
      begun.push(told);
      return told;
    }),
  );
}

function last(title: string, story: Story): void {
  test(title, async (t) => {
    await Promise.allSettled(begun);
    await story(t);
  });
}

/** Declares the install and its stories. Returns the driver that they share. */
export function sharedStories(install: Install, { untilAtZero, onDowntime }: Variant): LoopDriver {
  const driver = new LoopDriver('example');
  const direct = new LoopDriver('direct', { attachments: false });
  useInstall(install, driver, direct);

  alone('check proves both webhooks, after the manifests are applied again', (t) => proveWebhooks(t, driver, install));

  // The longest come first, so that the last to begin are short.
  together(
    'one helm upgrade grows PostgreSQL, its primary last, and no write is lost',
    (t) => growPostgres(t, driver, ONE_SET),
    lackingHelm,
  );
  together(
    'one helm upgrade grows a primary and a standby in two StatefulSets, one at a time, and no write is lost',
    (t) => growPostgres(t, driver, TWO_SETS),
    lackingHelm,
  );
  together("an operator's pods are never evicted, and grow when restarted in the operator's own way", (t) =>
    growUnderOperator(t, install),
  );
  together('a replica that crashes on its full disk grows first, and recovers', (t) => growCrashingReplica(t, driver));
  together('resize grows three replicas that keep writing', (t) => growStatefulSet(t, driver));

  const timed = onDowntime ? alone : together;
  timed('a VolumeSize grows three replicas that keep writing', async (t) => {
    const { longestDowntime } = await growByVolumeSize(t, driver);
    await onDowntime?.(t, longestDowntime);
  });

  together('a volume grows while it moves to another node', (t) => growAndMove(t, driver), lackingSpareNode);

  // Any other story would keep the function from scaling to zero.
  const [quiet, fromZero] = untilAtZero ? [alone, ', from zero'] : [together, ''];
  const pauses = { beforeGrowth: untilAtZero };
  quiet(`growth is denied while a pod writes, and succeeds once it has stopped${fromZero}`, (t) =>
    growAfterDenial(t, driver, pauses),
  );
  quiet(`deferred growth begins when the pod stops, on a driver with no attachments${fromZero}`, (t) =>
    growAfterDeferral(t, direct, install, pauses),
  );
  together('growth is denied and then succeeds, on a driver with no attachments', (t) => growAfterDenial(t, direct));

  if (install.guardOnly)
    together('a claim that its resizer was refused for grows with one restart', (t) => growRefusedClaim(t, driver));

  // A guard-only install does not probe a driver, and gives it no bridge.
  if (!install.guardOnly) {
    together('a driver that never gets ready is restarted after its timeout', restartNeverReadyDriver);
    last('bridge remove gives the driver its resizer again', (t) => removeBridge(t, driver));
  }
  return driver;
}
