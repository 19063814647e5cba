const REDACTED = '[redacted]';
/** Shorter pieces of a secret, such as the "n" of an escaped newline, would blot out ordinary words. */
const SHORTEST_PIECE = 4;

/** `text` without the secrets: whole, in the encodings that drivers echo, or in the pieces that escaping leaves. */
export function redact(text: string, secrets: string[]): string {
  const forms = new Set(secrets.flatMap(formsOf).filter(Boolean));
  const hidden = new Uint8Array(text.length);
  for (const form of forms) {
    for (let at = text.indexOf(form); at >= 0; at = text.indexOf(form, at + form.length))
      hidden.fill(1, at, at + form.length);
  }
  let result = '';
  for (let at = 0; at < text.length; at++) {
    if (!hidden[at]) result += text[at];
    else if (!hidden[at - 1]) result += REDACTED;
  }
  return result;
}

function formsOf(secret: string): string[] {
  const encodings = [secret, secret.trim()].flatMap((form) => {
    const bytes = Buffer.from(form);
    const base64 = bytes.toString('base64').replace(/=+$/, '');
    return [
      form,
      JSON.stringify(form).slice(1, -1),
      encodeURIComponent(form),
      base64,
      bytes.toString('base64url'),
      bytes.toString('hex'),
    ];
  });
  return [...encodings, ...secret.split(/[^a-zA-Z0-9]+/).filter((piece) => piece.length >= SHORTEST_PIECE)];
}
