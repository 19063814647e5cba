// Names, annotations and drivers' messages are other people's words. These keep them text, wherever we repeat them.

/** One line with no control or direction-changing characters, cut to `maxLength`. */
export function printable(text: string, maxLength = 400): string {
  const line = text.replace(/[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]+/gu, ' ').trim();
  return line.length > maxLength ? `${line.slice(0, maxLength - 3).replace(/\p{Cs}$/u, '')}...` : line;
}

/** One word of a command that we suggest, safe to paste into a POSIX shell. */
export function shellWord(word: string): string {
  return /^[\w@%+=:,./][\w@%+=:,./-]*$/.test(word) ? word : singleQuoted(printable(word));
}

export function singleQuoted(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}

/** A template tag for commands that we suggest: every value becomes one shell word. */
export function command(parts: TemplateStringsArray, ...words: string[]): string {
  return String.raw({ raw: parts }, ...words.map(shellWord));
}

export function messageOf(error: unknown): string {
  // Node reports a failed connection to a name with several addresses this way, with an empty message.
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** A sentence as a clause. A name in capitals, such as StatefulSet, keeps them. */
export function lowerFirst(text: string): string {
  return text.replace(/^[A-Z](?=[a-z]*\b)/, (letter) => letter.toLowerCase());
}

/** Other people's words may lack the full stop that keeps the next sentence apart. */
export function asSentence(text: string): string {
  return text.trim().replace(/[^.!?]$/, '$&.');
}

export function fromBase64(base64?: string | null): string {
  return Buffer.from(base64 ?? '', 'base64').toString();
}

const MOST_NAMED = 3;

/** "a, b, c and 2 more". */
export function firstFew(items: string[]): string {
  const others = items.length - MOST_NAMED;
  return items.slice(0, MOST_NAMED).join(', ') + (others > 0 ? ` and ${others} more` : '');
}
