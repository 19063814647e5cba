import { setMaxListeners } from 'node:events';
import { Counter } from 'prom-client';
import type { Host } from '../runtime/host.ts';
import { within } from '../util/sleep.ts';
import type { Observer } from '../volume/observer.ts';
import { readJson } from '../http/body.ts';
import type { Handler } from '../http/server.ts';
import { errorFields } from '../util/errors.ts';
import { packageVersion } from '../util/package.ts';
import { messageOf, printable } from '../util/text.ts';
import { formatDuration, parseDuration, SECOND } from '../util/duration.ts';
import type { Server } from '../volume/dry-runs.ts';
import { editClaim } from './edits/claim.ts';
import { editTemplates } from './edits/template.ts';
import { mutate } from './mutate.ts';
import { checkReview, reviewResponse, withServer, type Review, type Verdict } from './review.ts';
import { validate } from './validate.ts';

export interface AdmissionContext extends Host {
  observer: Observer;
  /** Those of this process, for the answer to a probe. */
  controllers: () => Server['controllers'];
}

const DEFAULT_TIMEOUT = 5 * SECOND;
const LONGEST_TIMEOUT = 30 * SECOND;
/** The API server rounds the timeout that it tells us up to a second, and our answer has yet to travel. */
const TIMEOUT_MARGIN = 1.25 * SECOND;
const SHORTEST_BUDGET = 0.5 * SECOND;

export function admissionRoutes(context: AdmissionContext): Record<string, Handler> {
  const { clock, cluster, observer, log, registry, controllers } = context;
  const verdicts = new Counter({
    name: 'csi_expander_admission_verdicts_total',
    help: 'Answers of the webhooks. "unsure" admitted a request without being able to judge it.',
    labelNames: ['webhook', 'verdict'],
    registers: [registry],
  });

  const version = packageVersion();
  const server = (): Server => ({ version, controllers: controllers() });

  function route(
    webhook: string,
    question: string,
    judge: (review: Review) => Promise<Verdict>,
    { failsClosed = false } = {},
  ): Handler {
    // Prometheus sees no increase in a series that starts at 1.
    verdicts.inc({ webhook, verdict: 'unsure' }, 0);
    return async (incoming) => {
      const { request } = checkReview(await readJson(incoming));
      const budget = budgetOf(incoming.url);
      const answered = new AbortController();
      setMaxListeners(0, answered.signal);
      // Where a fault of ours admits a request, the expander checks again before any call.
      const verdict = await within(
        budget,
        `the API server took more than ${formatDuration(budget)}`,
        judge({ request, cluster, observer, now: clock.now(), signal: answered.signal }),
      ).catch((error: unknown): Verdict => {
        // Only a review without a verdict can have reads left.
        answered.abort();
        const excuse = `csi-expander could not tell whether ${question}: ${messageOf(error)}`;
        const fields = { webhook, namespace: request.namespace, ...errorFields(error) };
        log.warn(fields, `${failsClosed ? 'denied' : 'admitted'} without a verdict`);
        if (!failsClosed) return { kind: 'unsure', warnings: [excuse] };
        return { kind: 'denied', denial: `${printable(excuse, 1000)}. Nothing has changed; try again.` };
      });
      verdicts.inc({ webhook, verdict: verdict.kind });
      if (verdict.denial) log.info({ webhook, user: request.userInfo?.username }, verdict.denial);
      return reviewResponse(request, withServer(verdict, server));
    };
  }

  return {
    '/validate': route('validate', 'this volume can grow now', validate),
    '/mutate': route('mutate', 'this pod should wait for a volume to grow', mutate),
    '/edit-claim': route('edit-claim', 'this request should be kept or replaced', editClaim),
    '/follow-templates': route('follow-templates', 'this write changes a wanted size', editTemplates),
    // Admitted as it is, the edit would get a 422, on which some tools delete the StatefulSet.
    '/edit-templates': route('edit-templates', 'the claims can grow', editTemplates, { failsClosed: true }),
  };
}

function budgetOf(url = ''): number {
  const timeout = parseDuration(/[?&]timeout=([^&]{1,32})/.exec(url)?.[1] ?? '') ?? DEFAULT_TIMEOUT;
  return Math.max(Math.min(timeout, LONGEST_TIMEOUT) - TIMEOUT_MARGIN, SHORTEST_BUDGET);
}
