// A release's certificate Secrets. The record has the certificates and no private key, so they are signed again with
// new keys. That uses nothing of lib/certs, which is under test.
import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import { succeeded } from '../../lab/program.ts';
import { SECRETS } from '../../lib/kube/objects.ts';
import type { Stage } from './stage.ts';

const mapValues = (object: object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));

/** Every Secret of the cluster, with its files as text. */
export async function readSecrets({ lab }: Stage) {
  return (await lab.admin.list(SECRETS)).map(({ metadata: { namespace, name, labels, annotations }, type, data }) => ({
    metadata: { namespace, name, labels, annotations },
    type,
    files: mapValues(data, atob),
  }));
}

export async function captureSecrets(stage: Stage) {
  await stage.pointWebhooksAt('the Service');
  succeeded(await stage.cli('certs --bridge kube-system/disks.csi.test --propagation 1ms'));
  const secrets = await readSecrets(stage);
  for (const { files } of secrets) delete files['tls.key'];
  if (JSON.stringify(secrets).includes('PRIVATE KEY')) throw new Error('a Secret has a private key in another file');
  return secrets;
}

/** Stores the Secrets, in place of all others, as if the release had made them `age` milliseconds ago. */
export async function restoreSecrets(stage: Stage, secrets, age: number) {
  const { admin } = stage.lab;
  for (const { metadata } of await admin.list(SECRETS)) await admin.delete(SECRETS, metadata);
  // Only the authority's own Secret has no ca.crt.
  const oldAuthority = secrets.find(({ files }) => !files['ca.crt']).files['tls.crt'];
  const authority = await signAgain(oldAuthority, age);
  for (const { metadata, type, files } of secrets) {
    const { cert, keys } = files['ca.crt'] ? await signAgain(files['tls.crt'], age, authority.keys) : authority;
    const stringData = {
      ...mapValues(files, (text: string) => text.replace(oldAuthority, authority.cert)),
      'tls.crt': cert,
      'tls.key': KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }),
    };
    await admin.create(SECRETS, { metadata, type, stringData });
  }
  return readSecrets(stage);
}

/** The same names, lifetime, algorithms and extensions, for a new key. */
async function signAgain(pem: string, age: number, issuerKeys?: webcrypto.CryptoKeyPair) {
  const old = new x509.X509Certificate(pem);
  const keys = await webcrypto.subtle.generateKey(old.publicKey.algorithm, true, ['sign', 'verify']);
  const signer = issuerKeys ?? keys;
  const extensions = old.extensions.map(async (extension) => {
    if (extension instanceof x509.SubjectKeyIdentifierExtension)
      return x509.SubjectKeyIdentifierExtension.create(keys.publicKey);
    if (extension instanceof x509.AuthorityKeyIdentifierExtension)
      return x509.AuthorityKeyIdentifierExtension.create(signer.publicKey);
    return extension;
  });
  const notBefore = Date.now() - age;
  const certificate = await x509.X509CertificateGenerator.create({
    subject: old.subjectName,
    issuer: old.issuerName,
    notBefore: new Date(notBefore),
    notAfter: new Date(notBefore + old.notAfter.getTime() - old.notBefore.getTime()),
    publicKey: keys.publicKey,
    signingKey: signer.privateKey,
    signingAlgorithm: old.signatureAlgorithm,
    extensions: await Promise.all(extensions),
  });
  return { cert: `${certificate.toString('pem').trim()}\n`, keys };
}
