export interface Row {
  work: string;
  ours: string;
  /** What we are compared with: csi-resizer, unless the text says otherwise. */
  other?: string;
  ratio?: number;
  target: string;
  /** Absent if there is nothing to compare with. */
  met?: boolean;
}

export function percentile(samples: number[], fraction: number): number {
  return samples.toSorted((a, b) => a - b)[Math.ceil(fraction * samples.length) - 1] ?? NaN;
}

export const median = (samples: number[]): number => percentile(samples, 0.5);

/** The median, and the least and the greatest sample. */
export function spread(samples: number[], unit: string): string {
  const range = samples.length > 1 ? ` (${figure(Math.min(...samples))}–${figure(Math.max(...samples))})` : '';
  return `${figure(median(samples))} ${unit}${range}`;
}

export function figure(value: number): string {
  return `${Number(value.toPrecision(3))}`;
}

/** A row that holds our median to at most `limit` times the other's. */
export function comparison(
  work: string,
  unit: string,
  limit: number,
  ours: number[],
  other: number[] | undefined,
  otherName = '',
): Row {
  const ratio = other && median(ours) / median(other);
  const met = ratio === undefined ? undefined : ratio <= limit;
  return {
    work,
    ours: spread(ours, unit),
    other: other && `${otherName}${spread(other, unit)}`,
    ratio,
    target: `≤ ${limit} ×`,
    met,
  };
}

export const TABLE_HEAD = '| Work | csi-expander | csi-resizer | Ratio | Target | Met |\n|---|---|---|---|---|---|';

export function formatRow({ work, ours, other = '', ratio, target, met }: Row): string {
  const cells = [
    work,
    ours,
    other,
    ratio === undefined ? '' : `${figure(ratio)} ×`,
    target,
    met === undefined ? '' : met ? 'yes' : '**no**',
  ];
  return `| ${cells.join(' | ')} |`;
}
