// A release's certificate Secrets. The record has the certificates and no private key, so they are signed again with
// new keys. That uses nothing of lib/certs, which is under test.
import 'reflect-metadata';
import { KeyObject, webcrypto, X509Certificate } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import { succeeded } from '../../lab/program.ts';
import { SECRETS } from '../../lib/kube/objects.ts';
import type { Stage } from './stage.ts';

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----\n/g;
const TIME = /\d{4}-\d\d-\d\dT[\d:.]+Z/g;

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

async function withoutKeys(stage: Stage) {
  const secrets = await readSecrets(stage);
  for (const { files } of secrets) delete files['tls.key'];
  if (JSON.stringify(secrets).includes('PRIVATE KEY')) throw new Error('a Secret has a private key in another file');
  return secrets;
}

export async function captureSecrets(stage: Stage) {
  await stage.pointWebhooksAt('the Service');
  succeeded(await stage.cli('certs --bridge kube-system/disks.csi.test --propagation 1ms'));
  return withoutKeys(stage);
}

export const authorityOf = (secrets) => secrets.find(({ metadata }) => metadata.name === 'csi-expander-authority');

export const rotationOf = (secrets) => JSON.parse(authorityOf(secrets).files.rotation ?? '{}');

/** The Secrets in each wait of a replacement of the authority. Call it after `captureSecrets`. */
export async function captureRotation(stage: Stage) {
  const certs = stage.start('certs --new-authority --propagation 5s');
  const phases = {};
  for (const phase of ['Trusted', 'Issued']) {
    await certs.until(`the phase ${phase}`, async () => rotationOf(await readSecrets(stage)).phase === phase);
    phases[phase] = await withoutKeys(stage);
  }
  await certs.kill();
  return phases;
}

/** Stores the Secrets, in place of all others, as if the release had written them `age` milliseconds ago. */
export async function restoreSecrets(stage: Stage, secrets, age: number) {
  const { admin } = stage.lab;
  for (const { metadata } of await admin.list(SECRETS)) await admin.delete(SECRETS, metadata);
  const texts = secrets.flatMap(({ files }) => Object.values(files));
  const signed = await signAllAgain(texts.join('').match(CERTIFICATE), age);
  const renew = (text: string) =>
    text.replace(CERTIFICATE, (old) => signed.get(old).cert).replace(TIME, new Date(Date.now() - age).toISOString());
  for (const { metadata, type, files } of secrets) {
    const { privateKey } = signed.get(files['tls.crt']).keys;
    const key = KeyObject.from(privateKey).export({ type: 'pkcs8', format: 'pem' });
    await admin.create(SECRETS, { metadata, type, stringData: { ...mapValues(files, renew), 'tls.key': key } });
  }
  return readSecrets(stage);
}

/** By the old certificate. During a rotation there are two authorities, and each signs what it signed before. */
async function signAllAgain(pems: string[], age: number) {
  const isIssuer = (issuer: string, pem: string) =>
    new X509Certificate(pem).verify(new X509Certificate(issuer).publicKey);
  const authorities = [...new Set(pems)].filter((pem) => isIssuer(pem, pem));
  const signed = new Map();
  for (const pem of new Set([...authorities, ...pems])) {
    const issuer = signed.get(authorities.find((each) => isIssuer(each, pem)));
    signed.set(pem, await signAgain(pem, age, issuer?.keys));
  }
  return signed;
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
