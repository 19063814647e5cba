// The one way to define the reasons that a status can show. The manual has a row for each.
import { printable } from '../util/text.ts';

/** Why something has not finished. */
export interface Reason<Name extends string = string> {
  reason: Name;
  message: string;
  /** When it ends by itself, if that is known. */
  until?: number;
}

export interface Columns {
  /** Progressing needs only time, Waiting usually clears by itself, and Stalled needs a person. */
  kind: 'Progressing' | 'Waiting' | 'Stalled';
  /** The type of the event when an object gets this reason, if it has one. */
  event?: 'Normal' | 'Warning';
  /** What ends it may send no change, and is then polled for. */
  retry: 'Poll' | 'OnChange';
}

type Table = Record<string, Columns & { message(details: never): string }>;
type DetailsOf<T extends Table, Name extends keyof T> = Parameters<T[Name]['message']>[0];

/** The function that makes a table's rows with these columns. A row may replace some of them. */
export function rowsWith<C extends Columns>(shared: C) {
  return <Details>(message: (details: Details) => string, own?: Partial<C>) => ({ ...shared, ...own, message });
}

/** The function that makes a table's reasons. The compiler checks each name and its details. */
export function reasonsOf<T extends Table>(table: T) {
  return <Name extends keyof T & string>(reason: Name, details: DetailsOf<T, Name>, until?: number): Reason<Name> => ({
    reason,
    message: printable((table[reason] as T[Name]).message(details), 2000),
    ...(until && { until }),
  });
}

/** Undefined for a name that the table lacks, such as one that a later release has stored. */
export function rowOf<T extends Table>(table: T, name = ''): T[keyof T] | undefined {
  return Object.hasOwn(table, name) ? table[name as keyof T] : undefined;
}
