// What strangers hand to a running function: sizes, annotations, drivers' messages and forged events.

import test from 'ava';
import fc from 'fast-check';
import { MODE_ANNOTATION, WHEN_IN_USE_ANNOTATION } from '../../lib/api/names.ts';
import { sizesOf } from '../../lib/volume/progress.ts';
import { ApiError } from '../../lib/kube/errors.ts';
import { ATTACHMENTS, CLAIMS, PODS, resource, SECRETS, type Claim } from '../../lib/kube/objects.ts';
import { deliver, objectEvent, pingEvent } from '../../lab/cloudevents.ts';
import { accountUser } from '../../lab/cluster.ts';
import { succeeded } from '../../lab/program.ts';
import type { World } from '../../lab/world.ts';
import { MAX_BYTES, parseBytes } from '../../lib/util/quantity.ts';
import { waitingOf } from '../support/claims.ts';
import { newWorld, startFunction, useLab } from '../support/lab.ts';

const lab = useLab({ audit: true });

const kubectl = async (line: string) => succeeded(await lab.kubectl(line.split(' ')));
const eventFor = (claim: Claim) => objectEvent(CLAIMS, claim, { mode: 'Reference' });

// Sizes

const LIMIT_RANGES = resource('v1', 'LimitRange', 'limitranges');

/** The API server's own comparison: it takes a LimitRange only if it can read both sizes and they are in order. */
async function serverSays(min: string, max: string) {
  const limits = [{ type: 'PersistentVolumeClaim', min: { storage: min }, max: { storage: max } }];
  try {
    await lab.admin.create(
      LIMIT_RANGES,
      { metadata: { name: 'a', namespace: 'default' }, spec: { limits } },
      { dryRun: true },
    );
    return 'at most';
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return error.code === 422 ? 'more' : 'unreadable';
  }
}

test('a size is the least whole number of bytes that the API server finds enough for it', async (t) => {
  const digits = fc.string({ unit: fc.constantFrom(...'00123456789'.split('')), maxLength: 7 });
  const suffixes = ',,Ki,Mi,Gi,Ti,Pi,Ei,n,u,m,k,M,G,T,P,E,e3,E+2,e-4,e18,e,K,gi,GiB, Gi,i,e1.5'.split(',');
  const parts = fc.tuple(
    fc.constantFrom('', '', '', '+', '-'),
    digits,
    fc.constantFrom('', '.'),
    digits,
    fc.constantFrom(...suffixes),
  );
  const texts = fc.sample(parts, { seed: 1, numRuns: 250 }).map((pieces) => pieces.join(''));

  // The API server reads a size with no digits as zero and trims spaces, but never sends either.
  for (const text of [
    '1.1Gi',
    '9007199254740993',
    '8Ei',
    ...texts.filter((candidate) => /^[+-]?\.?\d/.test(candidate)),
  ]) {
    const bytes = parseBytes(text);
    if (bytes === undefined) t.not(await serverSays('0', text), 'at most', text);
    else {
      if (bytes < MAX_BYTES) t.is(await serverSays(text, `${bytes}`), 'at most', text);
      t.is(await serverSays(text, `${bytes - 1n}`), 'more', text);
    }
  }
});

// Secrets and other people's words

/** Everything that the functions have said about these claims, but for their HTTP answers. */
async function outputsOf(world: World, claims: Claim[], ...servers: { url: string; output: string }[]) {
  const latest = await Promise.all(claims.map((claim) => world.read(CLAIMS, claim)));
  const events = (await Promise.all(claims.map((claim) => world.eventsOf(claim)))).flat();
  const metrics = await Promise.all(servers.map(async ({ url }) => (await fetch(`${url}/metrics`)).text()));
  return {
    conditions: latest.flatMap(({ status }) => status?.conditions?.map(({ message = '' }) => message) ?? []).join(' '),
    events: events.map(({ message }) => message).join(' '),
    logs: servers.map(({ output }) => output).join(''),
    metrics: metrics.join(''),
  };
}

/** With a first retry that lies beyond the request, each event gets one call and then its answer. */
const EXPAND_ONCE = ['serve', 'expand', '--log-level=debug', '--retry-interval-start=1h', '--retry-interval-max=1h'];

test('a secret that the driver echoes is in no log, event, condition, metric or answer', async (t) => {
  const world = await newWorld(t, lab, { modifies: true });
  const { namespace, driver } = world;
  const secret = 'pl4nted"s3cret/v4lue\n';
  await world.cluster.create(SECRETS, { metadata: { name: 'key', namespace }, stringData: { password: secret } });
  await kubectl(`create role read -n ${namespace} --verb=get --resource=secrets`);
  await kubectl(`create rolebinding read -n ${namespace} --role=read --user=${accountUser('csi-expander-expand')}`);
  await world.plugin();
  const expand = await startFunction(t, lab, EXPAND_ONCE);

  const spellings = [
    secret,
    JSON.stringify(secret),
    encodeURIComponent(secret),
    btoa(secret),
    Buffer.from(secret).toString('hex'),
  ];
  const echo = `denied for ${spellings.join(' or ')}`;
  const steps = [
    ...(['INTERNAL', 'INVALID_ARGUMENT', 'FAILED_PRECONDITION', 'UNAVAILABLE'] as const).map((code) => ({
      code,
      details: echo,
    })),
    // Cutting a long message short must not leave the start of a secret behind.
    { code: 'UNKNOWN' as const, details: 'x'.repeat(390) + secret },
  ];
  const claims: Claim[] = [];
  let answers = '';
  for (const step of steps) {
    driver.next('ControllerExpandVolume', step);
    const claim = await world.claim({ csi: { controllerExpandSecretRef: { name: 'key', namespace } } });
    claims.push(await world.raise(claim, '2Gi'));
    answers += (await deliver(expand, eventFor(claim))).body;
  }

  t.deepEqual(
    driver.expansions.map(({ request }) => request.secrets),
    steps.map(() => ({ password: secret })),
  );
  await expand.until('the last failure in the log', () => expand.output.includes('xxxx'));
  const outputs = await outputsOf(world, claims, expand);
  for (const text of [outputs.conditions, outputs.events, outputs.logs]) t.regex(text, /denied for \[redacted\]/);
  for (const [name, text] of Object.entries({ ...outputs, answers }))
    for (const piece of ['pl4nt', 's3cret', 'v4lue', ...spellings.slice(3).map((spelling) => spelling.slice(0, 12))])
      t.false(text.includes(piece), `${piece} in ${name}`);
});

test("a tenant's annotations and owners, and a driver's messages, stay text", async (t) => {
  const hostile = `x\n{"level":"error","msg":"forged"}\n\x1b[2J\x9b\u202e'; rm -rf $(pwd) #`;
  const world = await newWorld(t, lab);
  await world.plugin();
  const expand = await startFunction(t, lab, EXPAND_ONCE);
  const annotations = { [WHEN_IN_USE_ANNOTATION]: hostile, [MODE_ANNOTATION]: 'Online' };
  const [used, failing] = [await world.claim({ name: 'data-app-0', annotations }), await world.claim()];
  await world.pod({ claims: [used], owner: { kind: 'StatefulSet', name: hostile } });
  world.driver.always('ControllerExpandVolume', { code: 'INTERNAL', details: hostile + 'y'.repeat(5000) });
  for (const claim of [used, failing])
    t.is((await deliver(expand, eventFor(await world.raise(claim, '2Gi')))).status, 204);

  t.is(world.driver.expansions.length, 1, 'a claim cannot declare itself online');
  await expand.until('the failure in the log', () => expand.output.includes('yyyy'));
  const { conditions, events, metrics } = await outputsOf(world, [used, failing], expand);
  t.regex(events, /when-in-use: "x.* on the claim is ignored; it must be one of Deny, Defer/);
  t.regex(events, /mode on the claim is ignored/);
  t.regex(conditions, /resize 'statefulset\/x .*'\\''; rm -rf \$\(pwd\) #' 2Gi/);
  t.notRegex(conditions + events + expand.logs.flatMap(Object.values).join(), /[\p{Cc}\p{Cf}]|y{500}/u);
  t.notRegex(metrics, /forged/);
  t.true(
    expand.stdout
      .trim()
      .split('\n')
      .every((line) => JSON.parse(line).name === 'expand'),
  );
});

// Forged events. Serial, so that the ping finds no other test's claims.

test.serial('forged events reach no other API path, and cause no write and no call', async (t) => {
  const world = await newWorld(t, lab);
  const { namespace } = world;
  await world.plugin();
  const expand = await startFunction(t, lab, ['serve', 'expand']);
  const [idle, blocked] = [await world.claim(), await world.claim()];
  const [pod, attachment] = [await world.pod({ claims: [blocked] }), await world.attach(blocked)];
  await deliver(expand, eventFor(await world.raise(blocked, '2Gi')));
  const settled = await world.read(CLAIMS, blocked);
  t.is(waitingOf(settled)?.reason, 'InUse');
  const requests = () => lab.requestsBy(accountUser('csi-expander-expand'));

  let before = requests().length;
  for (const odd of [
    '..',
    '../secrets/key',
    'a/status',
    'a%2Fb',
    'a?watch=true',
    'a#b',
    'a\nb',
    'A',
    '',
    'a'.repeat(254),
  ]) {
    for (const metadata of [
      { name: odd, namespace },
      { name: 'a', namespace: odd },
    ]) {
      for (const kind of [CLAIMS, PODS]) {
        const { status, body } = await deliver(expand, objectEvent(kind, { metadata }), 'structured');
        t.is(status, 400, JSON.stringify(metadata));
        t.regex(body, /^[^\n]*name[^\n]*\n$/);
      }
    }
  }
  t.deepEqual(requests().slice(before), []);

  before = requests().length;
  const grown = { resources: { requests: { storage: '9Ti' } } };
  const lies = [
    objectEvent(CLAIMS, { ...idle, spec: { ...idle.spec, ...grown } } as Claim),
    objectEvent(CLAIMS, { ...idle, spec: { ...grown, volumeName: '../secrets/key' } } as Claim),
    objectEvent(CLAIMS, { ...settled, metadata: { ...settled.metadata, name: 'ghost' } }),
    objectEvent(CLAIMS, { ...settled, status: blocked.status } as Claim),
    objectEvent(CLAIMS, settled, { change: 'delete' }),
    objectEvent(PODS, pod, { change: 'delete' }),
    objectEvent(PODS, { ...pod, status: { phase: 'Succeeded' } } as typeof pod),
    objectEvent(ATTACHMENTS, attachment, { change: 'delete' }),
    objectEvent(ATTACHMENTS, {
      ...attachment,
      spec: { source: { persistentVolumeName: '../nodes' } },
    } as typeof attachment),
    objectEvent(SECRETS, { metadata: { name: 'key', namespace } }),
    pingEvent(),
  ];
  for (const lie of lies)
    for (const encoding of ['binary', 'structured'] as const) t.is((await deliver(expand, lie, encoding)).status, 204);

  const caused = requests().slice(before);
  t.true(caused.length > 0);
  t.deepEqual(
    caused.filter(({ verb }) => verb !== 'get' && verb !== 'list'),
    [],
  );
  t.deepEqual(
    caused.filter(({ resource, code }) => /secrets|nodes|\/|^$/.test(resource) || code === 403),
    [],
  );
  t.deepEqual(world.driver.expansions, []);
  t.is(sizesOf(await world.read(CLAIMS, idle)).capacity, parseBytes('1Gi')!);
});
