import { Option, type Command } from 'commander';
import { admissionRoutes } from '../lib/admission/routes.ts';
import { manageCertificates, type ManagedCertificates } from '../lib/certs/controller.ts';
import type { Host } from '../lib/runtime/host.ts';
import { attachmentIndex, podIndex } from '../lib/volume/indexes.ts';
import { Observer, type ObserverOptions } from '../lib/volume/observer.ts';
import { connect, durationOption, port } from '../lib/runtime/options.ts';
import { holdQueue } from '../lib/hold/controller.ts';
import { followCertificate } from '../lib/http/certificate.ts';
import { Manager, type Managed } from '../lib/runtime/manager.ts';
import type { Index } from '../lib/runtime/name-index.ts';
import { MINUTE } from '../lib/util/duration.ts';
import { addServingOptions, serve, type Service, type ServingOptions } from './serving.ts';

export interface WebhookOptions {
  tlsCertFile?: string;
  tlsPrivateKeyFile?: string;
  tlsPort: number;
  manageCertificates?: boolean;
  certificateLifetime: number;
}

export function define(command: Command): void {
  addWebhookOptions(addServingOptions(command)).action((options: ServingOptions & WebhookOptions) =>
    serve('admit', options, (host) => {
      const [pods, attachments] = [podIndex(), attachmentIndex()];
      // Gates are also lifted here, so that pods start even when `expand` or Knative Eventing is down.
      const queue = holdQueue({ ...host, observer: new Observer(host.cluster, { pods }) });
      const controllers = [{ queue, sweepInterval: 5 * MINUTE, optional: true }];
      return withWebhooks(host, options, controllers, { pods, attachments });
    }),
  );
}

/** A service that serves the webhooks, and runs `controllers` from watches. */
export function withWebhooks(
  host: Host,
  options: ServingOptions & WebhookOptions,
  controllers: Managed[],
  indexes: Required<Pick<ObserverOptions, 'pods' | 'attachments'>> & Record<string, Index<unknown>>,
): Service {
  // Connections of its own, so that a user's request never queues behind a sweep.
  const cluster = connect(options);
  const observer = new Observer(cluster, { pods: indexes.pods, attachments: indexes.attachments });
  const certificates = options.manageCertificates ? manageCertificates(host, options.certificateLifetime) : undefined;
  const manager = new Manager({
    ...host,
    controllers: certificates ? [certificates.controller, ...controllers] : controllers,
    indexes: Object.values(indexes),
  });
  return {
    routes: {
      post: admissionRoutes({ ...host, cluster, observer, controllers: () => manager.controllers() }),
      whyNotReady: certificates?.whyNotReady,
    },
    listeners: webhookListeners(options, host, certificates),
    manager,
  };
}

export function addWebhookOptions(command: Command): Command {
  return command
    .option('--tls-cert-file <file>', "the webhooks' certificate; a renewed one is served without a restart")
    .option('--tls-private-key-file <file>', 'the private key of that certificate')
    .option('--tls-port <port>', 'the HTTPS port', port, 8443)
    .addOption(
      new Option('--manage-certificates', 'make and renew the certificates of the webhooks and the bridges').conflicts([
        'tlsCertFile',
        'tlsPrivateKeyFile',
      ]),
    )
    .addOption(durationOption('--certificate-lifetime <duration>', 'for tests of renewal', '8760h').hideHelp());
}

function webhookListeners(
  { tlsCertFile: certFile, tlsPrivateKeyFile: keyFile, tlsPort }: WebhookOptions,
  { log }: Host,
  managed?: ManagedCertificates,
): Service['listeners'] {
  if (managed) return [{ port: tlsPort, certificate: managed.certificate }];
  if (!certFile && !keyFile) return [];
  if (!certFile || !keyFile) throw new Error('HTTPS needs both --tls-cert-file and --tls-private-key-file');
  return [{ port: tlsPort, certificate: followCertificate({ certFile, keyFile }, log) }];
}
