import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import tls from 'node:tls';
import test from 'ava';
import { ensureCertificates } from '../../lib/certs/attended.ts';
import { CONFIGURATION, WEBHOOK_CONFIGURATIONS } from '../../lib/certs/stores.ts';
import { splitBundle } from '../../lib/certs/inspect.ts';
import { SECRETS } from '../../lib/kube/objects.ts';
import { runCli } from '../../lab/cli.ts';
import { succeeded } from '../../lab/program.ts';
import { packageFile } from '../../lib/util/package.ts';
import { DAY } from '../../lib/util/duration.ts';
import { useLab } from '../support/lab.ts';

const WEBHOOKS = ['validating-webhook.yaml', 'hold/mutating-webhook.yaml'];
const lab = useLab({ manifests: ['namespace.yaml', ...WEBHOOKS] });

const DRIVER = 'csi.example.com';
const OURS = { namespace: 'csi-expander' };
const REFS = {
  authority: { ...OURS, name: 'csi-expander-authority' },
  webhook: { ...OURS, name: 'csi-expander-webhook-tls' },
  client: { ...OURS, name: 'csi-expander-client-tls' },
  bridge: { namespace: 'kube-system', name: `csi-expander-bridge-${DRIVER}` },
};
const [VALIDATING, MUTATING] = WEBHOOK_CONFIGURATIONS;

const certs = (...args) => runCli(['certs', ...args], { kubeconfig: lab.kubeconfig });

/** Its clock stands still, but for its waits. */
function ensure(
  request = {},
  { cluster = lab.admin, now = Date.now(), wait = () => Promise.reject(new Error('it waited')) } = {},
) {
  const clock = { now: () => now, sleep: (milliseconds) => ((now += milliseconds), wait()) };
  return ensureCertificates({ cluster, clock, say() {} }, { bridges: [], propagation: 1, ...request });
}

/** What each party would use, as TLS options. */
async function snapshot() {
  const all = {};
  for (const [party, ref] of Object.entries(REFS)) {
    const data = (await lab.admin.get(SECRETS, ref))?.data ?? {};
    all[party] = {
      ca: atob(data['ca.crt'] ?? ''),
      cert: atob(data['tls.crt'] ?? ''),
      key: atob(data['tls.key'] ?? ''),
    };
  }
  for (const [party, kind] of Object.entries({ validating: VALIDATING, mutating: MUTATING })) {
    all[party] = { ca: atob((await lab.admin.get(kind, CONFIGURATION)).webhooks[0].clientConfig.caBundle ?? '') };
  }
  return all;
}

async function shakesHands(clientSide, serverSide, servername) {
  const server = tls.createServer({ ...serverSide, requestCert: 'cert' in clientSide }, (socket) =>
    socket.end('hello'),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const socket = tls.connect({ ...clientSide, host: '127.0.0.1', port: server.address().port, servername });
  const heard = await socket.toArray().then(String, () => '');
  server.close();
  return heard === 'hello';
}

/** The links that fail when each party may be at any one of these snapshots, as pods are until the kubelet syncs. */
async function brokenLinks(...snapshots) {
  const versions = (party) =>
    [...new Set(snapshots.map((all) => JSON.stringify(all[party])))].map((text) => JSON.parse(text));
  const service = 'csi-expander-webhook.csi-expander.svc';
  const broken = [];
  for (const [from, to, name] of [
    ['validating', 'webhook', service],
    ['mutating', 'webhook', service],
    ['client', 'bridge', DRIVER],
  ]) {
    for (const client of versions(from)) {
      for (const server of versions(to))
        if (!(await shakesHands(client, server, name))) broken.push(`${from} -> ${to}`);
    }
  }
  return broken;
}

/** A client that calls `afterWrite` after each write. */
function observed(afterWrite) {
  const write =
    (method) =>
    async (...args) => {
      const result = await lab.admin[method](...args);
      await afterWrite();
      return result;
    };
  return {
    get: (...args) => lab.admin.get(...args),
    list: (...args) => lab.admin.list(...args),
    create: write('create'),
    patch: write('patch'),
  };
}

test.serial('the first run makes everything, and the second changes nothing', async (t) => {
  t.regex(
    succeeded(await certs('--bridge', `kube-system/${DRIVER}`)),
    /csi-expander-webhook-tls: created, valid until \d{4}-/,
  );
  const first = await snapshot();
  t.deepEqual(await brokenLinks(first), []);
  t.false(await shakesHands(first.bridge, first.bridge, DRIVER), "a bridge's certificate opens no bridge");
  t.false(await shakesHands(first.webhook, first.bridge, DRIVER), "nor does the webhook's");
  for (const party of ['webhook', 'client', 'bridge']) {
    t.deepEqual(Object.keys((await lab.admin.get(SECRETS, REFS[party])).data), ['ca.crt', 'tls.crt', 'tls.key']);
    t.not(first[party].key, first.authority.key);
    t.false(new X509Certificate(first[party].cert).ca);
  }
  await ensure({}, { cluster: observed(() => t.fail('it wrote')) });
});

test.serial('applying the manifests again keeps the caBundle, and a lost one is mended', async (t) => {
  const before = await snapshot();
  await lab.apply(...WEBHOOKS);
  succeeded(await lab.kubectl(['apply', ...WEBHOOKS.map((name) => `--filename=${packageFile(`manifests/${name}`)}`)]));
  t.deepEqual(await snapshot(), before);

  await lab.admin.delete(VALIDATING, CONFIGURATION);
  t.regex(succeeded(await certs()), /ValidatingWebhookConfiguration csi-expander: not installed/);
  await lab.apply(...WEBHOOKS);
  await ensure();
  t.deepEqual(await snapshot(), before);
});

test.serial('a damaged certificate is made again, and nothing else', async (t) => {
  const before = await snapshot();
  await lab.admin.patch(SECRETS, REFS.bridge, { data: { 'tls.key': btoa(before.client.key), 'ca.crt': btoa('junk') } });
  await ensure();
  const after = await snapshot();
  t.deepEqual(await brokenLinks(after), []);
  t.deepEqual({ ...after, bridge: undefined }, { ...before, bridge: undefined });
});

test.serial('renewal needs no wait, reaches remembered bridges, and breaks no link', async (t) => {
  const before = await snapshot();
  t.notRegex(succeeded(await certs('--renew')), /^Waiting /m);
  const after = await snapshot();
  for (const party of ['webhook', 'client', 'bridge']) t.not(after[party].cert, before[party].cert);
  t.deepEqual(await brokenLinks(before, after), []);
});

test.serial(
  'a change of authority breaks no link, in whichever step it is cut off and however late a pod is',
  async (t) => {
    // One write makes the authority, five spread it, three issue certificates, and five drop the old one. One
    // after each of those steps records it.
    for (const cutAt of [1, 4, 9, 14, Infinity]) {
      const before = await snapshot();
      let sinceLastWait = [before];
      let writes = 0;
      const context = {
        now: Date.now(),
        cluster: observed(async () => {
          sinceLastWait.push(await snapshot());
          if (++writes === cutAt) throw new Error('cut off');
        }),
        async wait() {
          t.deepEqual(await brokenLinks(...sinceLastWait), [], `cut off at write ${cutAt}`);
          sinceLastWait = sinceLastWait.slice(-1);
        },
      };
      const first = ensure({ newAuthority: true }, context);
      if (cutAt === Infinity) await first;
      else await t.throwsAsync(first, { message: /cut off$/ }).then(() => ensure({}, context));
      await context.wait();

      const { authority, ...parties } = await snapshot();
      t.not(authority.key, before.authority.key);
      for (const { ca } of Object.values(parties)) t.deepEqual(splitBundle(ca), splitBundle(authority.cert));
    }
  },
);

test.serial('of two changes of authority at once, the overtaken one stops', async (t) => {
  const overtake = async () => void succeeded(await certs('--new-authority', '--propagation=1ms'));
  await t.throwsAsync(ensure({ newAuthority: true }, { wait: overtake }), {
    message: /another process .* run this again/,
  });
  t.deepEqual(await brokenLinks(await snapshot()), []);
});

test.serial('mistakes are refused before anything is written', async (t) => {
  const before = await snapshot();
  const refusal = async (...args) => {
    const { code, stderr } = await certs('--renew', ...args);
    t.is(code, 1);
    return stderr;
  };
  t.regex(await refusal('--bridge', DRIVER), /such as kube-system\/csi.example.com/);
  t.regex(await refusal('--bridge', `nowhere/${DRIVER}`), /there is no namespace nowhere/);
  t.regex(await refusal('--namespace', 'default'), /pass --namespace csi-expander/);
  const annotate = (value) =>
    lab.admin.patch(SECRETS, REFS.bridge, { metadata: { annotations: { 'cert-manager.io/certificate-name': value } } });
  await annotate('bridge');
  t.regex(await refusal(), /cert-manager manages Secret kube-system\//);
  await annotate(null);
  t.deepEqual(await snapshot(), before);
});

test.serial('certificates are renewed in their last third, and the authority in its last year', async (t) => {
  const start = await snapshot();
  const inDays = (days) => ({ now: Date.now() + days * DAY, wait: async () => {} });
  await ensure({}, inDays(240));
  t.deepEqual(await snapshot(), start);
  await ensure({}, inDays(250));
  const renewed = await snapshot();
  t.not(renewed.client.cert, start.client.cert);
  t.deepEqual(renewed.authority, start.authority);
  await ensure({}, inDays(9 * 365 + 1));
  t.not((await snapshot()).authority.key, start.authority.key);
});

test.serial('a bridge whose Secret was deleted is forgotten', async (t) => {
  await lab.admin.delete(SECRETS, REFS.bridge);
  t.regex(succeeded(await certs()), /deleted by someone else, so it is no longer renewed/);
  t.notRegex(succeeded(await certs()), /bridge/);
});
