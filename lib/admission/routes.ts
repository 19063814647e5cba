import { Counter, type Registry } from 'prom-client';
import { within } from '../async/sleep.ts';
import type { Observer } from '../claim/observer.ts';
import { readJson } from '../http/body.ts';
import type { Handler } from '../http/server.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { Logger } from '../output/log.ts';
import { messageOf } from '../output/text.ts';
import { formatDuration, parseDuration, SECOND } from '../units/duration.ts';
import { mutate } from './mutate.ts';
import { checkReview, reviewResponse, type AdmissionRequest, type Verdict } from './review.ts';
import { validate } from './validate.ts';

export interface AdmissionContext {
  cluster: Cluster;
  observer: Observer;
  log: Logger;
  registry: Registry;
}

const DEFAULT_TIMEOUT = 5 * SECOND;
const LONGEST_TIMEOUT = 30 * SECOND;
/** The API server rounds the timeout that it tells us up to a second, and our answer has yet to travel. */
const TIMEOUT_MARGIN = 1.25 * SECOND;
const SHORTEST_BUDGET = 0.5 * SECOND;

export function admissionRoutes({ cluster, observer, log, registry }: AdmissionContext): Record<string, Handler> {
  const verdicts = new Counter({
    name: 'csi_expander_admission_verdicts_total',
    help: 'Answers of the webhooks. "unsure" admitted a request without being able to judge it.',
    labelNames: ['webhook', 'verdict'],
    registers: [registry],
  });

  function route(webhook: string, question: string, judge: (request: AdmissionRequest) => Promise<Verdict>): Handler {
    return async (incoming) => {
      const { request } = checkReview(await readJson(incoming));
      const budget = budgetOf(incoming.url);
      // A fault of ours must not become a denial. The expander checks again before any call.
      const verdict = await within(
        budget,
        `the API server took more than ${formatDuration(budget)}`,
        judge(request),
      ).catch((error: unknown): Verdict => {
        log.warn({ webhook, namespace: request.namespace, cause: messageOf(error) }, 'admitted without a verdict');
        return { kind: 'unsure', warnings: [`csi-expander could not tell whether ${question}: ${messageOf(error)}`] };
      });
      verdicts.inc({ webhook, verdict: verdict.kind });
      if (verdict.denial) log.info({ webhook, user: request.userInfo?.username }, verdict.denial);
      return reviewResponse(request, verdict);
    };
  }

  return {
    '/validate': route('validate', 'this volume can grow now', (request) => validate(observer, request)),
    '/mutate': route('mutate', 'this pod should wait for a volume to grow', (request) =>
      mutate(cluster, observer, request),
    ),
  };
}

function budgetOf(url = ''): number {
  const timeout = parseDuration(/[?&]timeout=([^&]{1,32})/.exec(url)?.[1] ?? '') ?? DEFAULT_TIMEOUT;
  return Math.max(Math.min(timeout, LONGEST_TIMEOUT) - TIMEOUT_MARGIN, SHORTEST_BUDGET);
}
