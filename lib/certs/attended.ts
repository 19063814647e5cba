// Renewal by a command, with the rights of the person who runs it. A controller may be at work at the same time.
import { ignoring, isForbidden } from '../kube/errors.ts';
import { NAMESPACES } from '../kube/objects.ts';
import { formatDuration, SECOND } from '../util/duration.ts';
import { oncePerKey } from '../util/shared.ts';
import { DEFAULT_SETTINGS, type RenewalSettings } from './decide.ts';
import {
  bridgesOfPlugins,
  certManagersPart,
  formatBridge,
  formatBridges,
  holdersOf,
  listedBridges,
  takeInventory,
  type BridgeRef,
  type Inventory,
} from './inventory.ts';
import { renew, report, isConcurrentChange, type CertsContext } from './renew.ts';
import { CONFIGURATION, WEBHOOK_CONFIGURATIONS, type TlsSecret } from './stores.ts';

export interface CertsRequest {
  /** By default, where the webhooks point. */
  namespace?: string;
  bridges: BridgeRef[];
  /** Also renews what is not yet due. */
  renew?: boolean;
  newAuthority?: boolean;
  /** How long a changed Secret may take to reach every pod. */
  propagation: number;
  /** Returns at the first wait, by which time every holder has a certificate that works. */
  detach?: boolean;
}

const MOST_CONFLICTS = 50;
const CONCURRENT_CHANGE =
  'another process changed a certificate or a webhook at the same time; nothing is lost: run this again';
const PROPAGATING = { Trusted: 'the new authority', Issued: 'the new certificates' };

/** Brings every certificate up to date. It may be interrupted at any point, and the next run resumes. */
export async function ensureCertificates(context: CertsContext, request: CertsRequest): Promise<void> {
  const { clock } = context;
  const say = oncePerKey((line) => context.say(line));
  let before: Map<string, string> | undefined;
  let retire: string[] = [];
  let authorityWaitedFor: string | undefined;

  for (let conflicts = 0; conflicts < MOST_CONFLICTS;) {
    try {
      const { inventory, bridges } = await prepare({ ...context, say }, request);
      const { authority } = inventory;
      const holders = holdersOf(inventory).map(({ secret }) => secret);
      if (authorityWaitedFor && authorityWaitedFor !== authority.keyPair.cert) break;
      if (!before) {
        before = new Map([authority, ...holders].map(({ title, keyPair }) => [title, keyPair.cert]));
        retire = [...(request.newAuthority ? [authority] : []), ...(request.renew ? holders : [])].map(certOf);
      }

      const settings: RenewalSettings = { ...DEFAULT_SETTINGS, propagation: request.propagation, retire, bridges };
      const pause = await renew(context, inventory, settings);
      if (request.detach) return;
      if (pause.kind === 'Blocked') throw inventory.unreachable[0]?.error;
      if (pause.kind === 'Done') {
        const kept = [authority, ...holders].filter((secret) => before?.get(secret.title) === certOf(secret));
        return kept.forEach((secret) => say(report(secret, 'kept')));
      }
      const left = pause.until - clock.now();
      context.say(
        `Waiting ${formatDuration(Math.max(1, Math.ceil(left / SECOND)) * SECOND)} for ${PROPAGATING[pause.phase]} to reach the pods. You can stop now, and resume by running this again.`,
      );
      authorityWaitedFor = certOf(authority);
      await clock.sleep(left + 1);
    } catch (error) {
      if (!isConcurrentChange(error)) throw error;
      conflicts++;
    }
  }
  throw new Error(CONCURRENT_CHANGE);
}

const certOf = ({ keyPair }: TlsSecret): string => keyPair.cert;

/** Reads all that the command may write, so that a mistake is refused before the first change. */
async function prepare(
  context: CertsContext,
  { namespace, bridges: named }: CertsRequest,
): Promise<{ inventory: Inventory; bridges: string }> {
  const { cluster } = context;
  const ofPlugins = (await bridgesOfPlugins(cluster).catch(ignoring(isForbidden))) ?? [];
  const inventory = await takeInventory(cluster, namespace, [...named, ...ofPlugins]);
  const isIn = (refs: BridgeRef[], ref: BridgeRef): boolean => refs.map(formatBridge).includes(formatBridge(ref));
  const isListed = (ref: BridgeRef): boolean => isIn([...named, ...listedBridges(inventory.authority)], ref);

  const refused = inventory.unreachable.find(isListed);
  if (refused) throw refused.error;
  const theirs =
    certManagersPart(inventory) ??
    inventory.bridges.find((bridge) => isListed(bridge) && bridge.secret.belongsToCertManager)?.secret.title;
  if (theirs) {
    throw new Error(
      `cert-manager manages ${theirs}, and the two would undo each other's work: let it renew the certificates, or remove its component and that object first`,
    );
  }
  for (const name of new Set([inventory.authority.ref, ...named].map((ref) => ref.namespace))) {
    if (!(await cluster.get(NAMESPACES, { name })))
      throw new Error(`there is no namespace ${name}: apply the manifests that create it, or fix the name`);
  }

  for (const { kind } of WEBHOOK_CONFIGURATIONS.filter(
    (each) => !inventory.caBundles.some(({ resource }) => resource === each),
  ))
    context.say(`${kind} ${CONFIGURATION.name}: not installed; if you apply it later, run this again`);
  inventory.bridges = inventory.bridges.filter((bridge) => {
    const { secret } = bridge;
    // The command changes someone else's Secret only if --bridge names it. For the controller, a Role gives that consent.
    if (!isListed(bridge)) return secret.wasMadeByUs && !secret.belongsToCertManager;
    if (secret.exists || isIn(named, bridge)) return true;
    context.say(
      `${secret.title}: deleted by someone else, so it is no longer renewed; to recreate it, pass --bridge ${formatBridge(bridge)}`,
    );
    return false;
  });
  return { inventory, bridges: formatBridges(inventory.bridges.filter(isListed)) };
}
