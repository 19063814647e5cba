export interface Finding {
  /** `unproven` is a test that could not be made. */
  result: 'ok' | 'warning' | 'unproven' | 'failed';
  about: string;
  message: string;
  /** YAML to apply. */
  manifest?: string;
}

/** The fix for a part of the install that is missing or outdated. */
export const REAPPLY = 'Upgrade the chart, or apply your kustomization again';

export const finding = (result: Finding['result'], about: string, message: string): Finding => ({
  result,
  about,
  message,
});

export function passes(findings: Finding[], { strict = false }: { strict?: boolean }): boolean {
  return !findings.some(({ result }) => result === 'failed' || (strict && result === 'unproven'));
}
