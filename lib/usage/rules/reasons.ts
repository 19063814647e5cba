// What `status.auto.reason` can be. docs/grow-automatically.md has a row for each.
import { reasonsOf, rowOf, rowsWith, type Columns, type Reason } from '../../api/reason.ts';
import type { NamespacedRef } from '../../kube/objects.ts';
import { command } from '../../util/text.ts';
import { describeStaleUsage } from '../../volume/auto.ts';

const routine = rowsWith<Columns>({ kind: 'Progressing', retry: 'Poll' });
const note = rowsWith<Columns>({ kind: 'Waiting', event: 'Normal', retry: 'Poll' });
const warn = rowsWith<Columns>({ kind: 'Waiting', event: 'Warning', retry: 'Poll' });
const stalled = rowsWith<Columns>({ kind: 'Stalled', event: 'Warning', retry: 'Poll' });

interface OfClaim {
  claim: string;
}
interface OfNode {
  node: string;
  cause: string;
}
/** `usage` is a sentence that says how full a claim is. */
interface Usage {
  usage: string;
}

interface OfCrash extends Record<'namespace' | 'pod' | 'container' | 'claim' | 'size', string> {
  /** How full the claim is, if that is known. */
  percent?: number;
}

/** Of several that apply to a target's claims, the first here is shown. */
export const USAGE_REASONS = {
  BelowThreshold: routine(({ usage, next }: Usage & { next: string }) => `${usage} ${next}`),
  Growing: routine(
    ({ usage, size }: Usage & { size: string }) =>
      `${usage} The claims are going to grow to ${size}, and the Ready condition shows the progress.`,
  ),
  Recommended: rowsWith<Columns>({ kind: 'Waiting', retry: 'Poll' })(
    ({ usage, size }: Usage & { size: string }) =>
      `${usage} ${size} is recommended. Nothing grows until spec.auto.recommendOnly is removed.`,
  ),

  Crashed: warn(({ namespace, pod, container, claim, size, percent }: OfCrash) => {
    const logs = command`kubectl logs ${pod} -c ${container} -n ${namespace}`;
    const resize = command`kubectl expand resize ${`pvc/${claim}`} ${size} -n ${namespace}`;
    return percent === undefined
      ? `Pod ${pod} is crash-looping, and claim ${claim} may be full: there are no figures from after the crash. If its log (${logs}) blames the disk, run: ${resize}`
      : `Pod ${pod} is crash-looping, and claim ${claim} is ${percent}% full. To grow it, run: ${resize}`;
  }),
  TooLate: warn(
    ({ usage, size, cause, advice }: Usage & Record<'size' | 'cause' | 'advice', string>) =>
      `${usage} Growth to ${size} may not come in time, because ${cause}. ${advice}`,
  ),
  AtLimit: stalled(
    ({
      usage,
      limit,
      higher,
      ref,
      policy,
    }: Usage & { limit: string; higher: string; ref: NamespacedRef; policy?: string }) => {
      const patch = JSON.stringify({ spec: { auto: { limit: higher } } });
      const raise = policy
        ? command`kubectl patch volumepolicy ${policy} --type=merge -p ${patch}`
        : command`kubectl patch volumesize ${ref.name} -n ${ref.namespace} --type=merge -p ${patch}`;
      const ways = policy
        ? "Free some space, declare a larger size, or raise the whole policy's limit"
        : 'Free some space, or raise the limit';
      return `${usage} It cannot grow within its limit of ${limit}. ${ways}: ${raise}`;
    },
  ),
  PolicyCap: stalled(
    ({ usage, policy, cap }: Usage & { policy: string; cap: string }) =>
      `${usage} It waits until it is nearly full, because VolumePolicy ${policy} has added its ${cap} for 24 hours. If that was meant, have an administrator raise spec.maxGrowthPerDay.`,
  ),
  AtMaxSize: stalled(
    ({ usage, size }: Usage & { size: string }) =>
      `${usage} It cannot grow, because its driver takes no size above ${size}. Free some space, or move data to another volume.`,
  ),
  DailyLimit: warn(
    ({ usage, changes, next }: Usage & { changes: number; next: string }) =>
      `${usage} It has had all ${changes} changes that its driver allows in 24 hours, and grows again at ${next}. Free some space until then, and raise spec.auto.step.`,
  ),
  FileSystemNotGrown: stalled(
    ({ usage }: Usage) =>
      `${usage} Its volume has grown and its file system has not, so it is not grown again until the file system has caught up. Some drivers do that only at the next mount, and a shared file system never does.`,
  ),
  InodesNotGrown: stalled(
    ({ usage }: Usage) =>
      `${usage} The last growth brought no more inodes, so it is not grown for them again. Remove some files.`,
  ),
  NoRelief: stalled(
    ({ usage, streak }: Usage & { streak: number }) =>
      `${usage} It has grown ${streak} times in a row and is still above the threshold, so it grows again only when usage rises. Raise spec.auto.threshold above what the file system or the application keeps for itself.`,
  ),

  // Only others can say this, when `usage` has stopped.
  Stale: stalled(describeStaleUsage),
  NoClaims: warn(({ cause }: { cause: string }) => `There is nothing to measure. ${cause}`),
  MissingRights: stalled<object>(
    () =>
      'csi-expander has no right to ask kubelets for usage. An administrator must set usage.enabled in the chart, or apply manifests/usage.',
  ),
  KubeletUntrusted: stalled(
    ({ node, cause }: OfNode) =>
      `The certificate of the kubelet of node ${node} cannot be verified (${cause}). If another authority signs it, as on OpenShift and Exoscale, name a ConfigMap with that authority in the chart's usage.kubeletAuthority, or in --kubelet-authority. If it is self-signed, set the kubelet's serverTLSBootstrap. Or start csi-expander with --kubelet-insecure-tls: whoever can intercept that traffic can then read every node's usage data, and forge it to grow volumes to their limits and restart their pods.`,
  ),
  KubeletUnreachable: warn(
    ({ node, cause }: OfNode) =>
      `The kubelet of node ${node} reported no usage: ${cause}. Check the node, that csi-expander can reach its kubelet's port, and that the kubelet accepts service account tokens.`,
  ),
  BlockMode: stalled(
    ({ claim }: OfClaim) =>
      `There is no usage data for claim ${claim}: it is a block device, and only its application knows how full it is. Set spec.size instead.`,
  ),
  AwaitingSample: routine(
    ({ claim }: OfClaim) =>
      `Waiting for a sample of claim ${claim} from after the last growth. A kubelet takes one every minute or two.`,
  ),
  NoFigures: note(
    ({ claim }: OfClaim) =>
      `The kubelet has no recent usage data for claim ${claim}. It arrives up to two minutes after a mount, and only from a driver with GET_VOLUME_STATS.`,
  ),
  NotMounted: note(({ claim }: OfClaim) => `There is no usage data for claim ${claim}, because no pod has it mounted.`),
};

export type UsageReason = Reason<keyof typeof USAGE_REASONS>;

export const explainUsage = reasonsOf(USAGE_REASONS);

/** Whether someone has to act on a summary's reason. "Pending" stands for no status at all. */
export function needsAttention(reason?: string): boolean {
  return reason === 'Pending' || rowOf(USAGE_REASONS, reason)?.event === 'Warning';
}

export function mostImportant(reasons: UsageReason[]): UsageReason | undefined {
  const order = Object.keys(USAGE_REASONS);
  return reasons.toSorted((a, b) => order.indexOf(a.reason) - order.indexOf(b.reason))[0];
}
