import type { Observer } from '../volume/observer.ts';
import { checker, object, STRING } from '../http/schema.ts';
import type { Reader } from '../kube/cluster.ts';
import { printable } from '../util/text.ts';

export interface AdmissionRequest {
  uid: string;
  kind: { kind: string };
  operation: string;
  subResource?: string;
  namespace?: string;
  dryRun?: boolean;
  userInfo?: { username?: string; groups?: string[] };
  object?: unknown;
  oldObject?: unknown;
}

/** A request, and the means to judge it. */
export interface Review {
  request: AdmissionRequest;
  observer: Observer;
  now: number;
  /** Aborts once the review has been answered, which cancels its reads. */
  signal: AbortSignal;
}

export interface EditReview extends Review {
  cluster: Reader;
}

export interface Verdict {
  /** `unsure` admits too: it is what a webhook that fails open says when it could not tell. */
  kind: 'admitted' | 'denied' | 'deferred' | 'held' | 'recorded' | 'unsure';
  denial?: string;
  warnings?: string[];
  patch?: object[];
}

const API_VERSION = 'admission.k8s.io/v1';
/** The API server may cut longer ones. */
const MAX_WARNING_LENGTH = 512;

export const checkReview = checker<{ request: AdmissionRequest }>(
  'AdmissionReview',
  object(
    {
      apiVersion: { const: API_VERSION },
      kind: { const: 'AdmissionReview' },
      request: object(
        {
          uid: { type: 'string', maxLength: 128 },
          kind: object({ kind: STRING }, ['kind']),
          operation: STRING,
          subResource: STRING,
          namespace: STRING,
          userInfo: object({ username: STRING, groups: { type: 'array', items: STRING } }),
        },
        ['uid', 'kind', 'operation'],
      ),
    },
    ['apiVersion', 'kind', 'request'],
  ),
);

export function reviewResponse({ uid }: AdmissionRequest, { denial, warnings = [], patch = [] }: Verdict): object {
  const response = {
    uid,
    allowed: denial === undefined,
    ...(denial !== undefined && { status: { code: 403, reason: 'Forbidden', message: denial } }),
    ...(warnings.length > 0 && { warnings: warnings.map((warning) => printable(warning, MAX_WARNING_LENGTH)) }),
    ...(patch.length > 0 && { patchType: 'JSONPatch', patch: Buffer.from(JSON.stringify(patch)).toString('base64') }),
  };
  return { apiVersion: API_VERSION, kind: 'AdmissionReview', response };
}
