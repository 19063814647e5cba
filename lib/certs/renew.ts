import type { Cluster } from '../kube/cluster.ts';
import { isConflict } from '../kube/errors.ts';
import { formatDuration, MINUTE, timestamp } from '../units/duration.ts';
import { carriesNames, expiryOf, isSignedBy, splitBundle } from './inspect.ts';
import { takeInventory, type BridgeRef, type Holder, type Inventory } from './inventory.ts';
import { createAuthority, issue, type KeyPair } from './issue.ts';
import type { TrustStore } from './stores.ts';

export interface CertsRequest {
  namespace: string;
  bridges: BridgeRef[];
  /** Also renews what is not yet due. */
  renew?: boolean;
  newAuthority?: boolean;
  /** How long a changed Secret may take to reach every pod. */
  propagation: number;
}

export interface CertsContext {
  cluster: Cluster;
  now(): number;
  wait(milliseconds: number): Promise<void>;
  say(line: string): void;
}

const YEAR = 365 * 24 * 60 * MINUTE;
const LIFETIME = YEAR;
const RENEW_BEFORE = LIFETIME / 3;
const AUTHORITY_LIFETIME = 10 * YEAR;

/**
 * Brings every certificate up to date. A new authority is trusted everywhere before anything shows its certificates,
 * and an old one until nothing does. Each step follows from what the cluster holds, so a run may be cut off anywhere.
 */
export async function ensureCertificates(context: CertsContext, request: CertsRequest): Promise<void> {
  try {
    await ensure(context, request);
  } catch (error) {
    if (!isConflict(error)) throw error;
    throw new Error('someone else changed a certificate or a webhook meanwhile; nothing is lost: run this again');
  }
}

async function ensure(context: CertsContext, request: CertsRequest): Promise<void> {
  const inventory = await takeInventory(context.cluster, request.namespace, request.bridges, (line) =>
    context.say(line),
  );
  const { holders, caBundles } = inventory;
  const authority = await ensureAuthority(context, inventory, request);
  const ours = splitBundle(authority.cert);
  const others = ({ trusted }: TrustStore): string[] => trusted.filter((cert) => !ours.includes(cert));
  const stores = [...holders.map(({ secret }) => secret).filter(({ exists }) => exists), ...caBundles];
  const letPodsCatchUp = (what: string): Promise<void> => {
    context.say(
      `Waiting ${formatDuration(request.propagation)} for ${what} to reach the pods. It is safe to stop, and to run this again.`,
    );
    return context.wait(request.propagation);
  };

  for (const store of stores.filter(({ trusted }) => !trusted.some((cert) => ours.includes(cert)))) {
    await store.trust([...ours, ...others(store)]);
    context.say(`${store.title}: now trusts the authority`);
  }

  const inUse = holders.map(({ secret }) => secret.keyPair).filter((pair) => (expiryOf(pair) ?? 0) > context.now());
  if (inUse.some((pair) => !isSignedBy(pair, authority))) await letPodsCatchUp('the new authority');

  for (const holder of holders) await ensureCertificate(context, holder, authority, request);

  const stale = stores.filter((store) => others(store).length > 0);
  if (stale.length > 0) await letPodsCatchUp('the new certificates');
  for (const store of stale) {
    await store.trust(ours);
    context.say(`${store.title}: trusts no other authority any more`);
  }
}

async function ensureAuthority(context: CertsContext, inventory: Inventory, request: CertsRequest): Promise<KeyPair> {
  const { authority: secret } = inventory;
  const bridges = inventory.bridges.join('\n');
  const now = context.now();
  // No certificate may outlive its authority.
  const keep = !request.newAuthority && (expiryOf(secret.keyPair) ?? 0) > now + LIFETIME;
  if (!keep) {
    const { cert, key } = await createAuthority(`csi-expander ${timestamp(now)}`, {
      from: now,
      until: now + AUTHORITY_LIFETIME,
    });
    await secret.write({ 'tls.crt': cert, 'tls.key': key, bridges });
  } else if (secret.file('bridges') !== bridges) await secret.write({ bridges });
  context.say(`${secret.title}: ${keep ? 'kept' : 'made'}, ${validity(secret.keyPair)}`);
  return secret.keyPair;
}

async function ensureCertificate(
  context: CertsContext,
  { secret, subject }: Holder,
  authority: KeyPair,
  request: CertsRequest,
): Promise<void> {
  const { keyPair, exists } = secret;
  const now = context.now();
  const keep =
    !request.renew &&
    (expiryOf(keyPair) ?? 0) > now + RENEW_BEFORE &&
    isSignedBy(keyPair, authority) &&
    carriesNames(keyPair, subject.names ?? []);
  if (!keep) {
    const { cert, key } = await issue(authority, subject, { from: now, until: now + LIFETIME });
    await secret.write({ 'tls.crt': cert, 'tls.key': key, ...(!exists && { 'ca.crt': authority.cert }) });
  }
  context.say(`${secret.title}: ${keep ? 'kept' : exists ? 'renewed' : 'made'}, ${validity(secret.keyPair)}`);
}

function validity(keyPair: KeyPair): string {
  return `valid until ${timestamp(expiryOf(keyPair) ?? 0).slice(0, 10)}`;
}
