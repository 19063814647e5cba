import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { CORE_SCHEMA, loadAll, Type, YAMLException } from 'js-yaml';
import { messageOf, printable } from '../util/text.ts';
import { ConfigError } from './errors.ts';
import { isFields, textOf, type Fields } from './fields.ts';

export interface KubeconfigDocument {
  'current-context'?: string;
  clusters: { name: string; cluster: Fields }[];
  users: { name: string; user: Fields }[];
  contexts: { name: string; context: Fields }[];
}

const PATH_FIELDS = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'];
/** As in Go, `<<` merges, and a name such as 2030-01-01 is no date. */
const SCHEMA = CORE_SCHEMA.extend({
  implicit: [new Type('tag:yaml.org,2002:merge', { kind: 'scalar', resolve: (text) => text === '<<' })],
});

/** Reads the files as kubectl does: the first to define a name wins, and paths are relative to their own file. */
export function mergeKubeconfigs(files: string[]): KubeconfigDocument {
  const merged: KubeconfigDocument = { clusters: [], users: [], contexts: [] };
  for (const file of files) {
    const document = readDocument(file);
    const entries = (list: string, field: string): [string, Fields][] => namedEntries(file, document[list], field);
    if (document['current-context']) merged['current-context'] ??= textOf(document['current-context']);
    merged.clusters.push(...entries('clusters', 'cluster').map(([name, cluster]) => ({ name, cluster })));
    merged.users.push(...entries('users', 'user').map(([name, user]) => ({ name, user })));
    merged.contexts.push(...entries('contexts', 'context').map(([name, context]) => ({ name, context })));
  }
  return merged;
}

function readDocument(file: string): Fields {
  let document: unknown;
  try {
    // kubectl reads the first document, and a closing `---` begins a second.
    const documents = loadAll(decode(readFileSync(file)), null, { json: true, schema: SCHEMA });
    document = documents.find((content) => content !== null) ?? {};
  } catch (error) {
    // The parser's own message quotes the lines around the fault, which may hold a token.
    const cause =
      error instanceof YAMLException ? `${error.reason} on line ${(error.mark?.line ?? 0) + 1}` : messageOf(error);
    throw new ConfigError(`cannot read the kubeconfig ${printable(file)}: ${printable(cause)}`);
  }
  if (isFields(document)) return document;
  throw new ConfigError(`${printable(file)} is not a kubeconfig: it should hold "clusters", "users" and "contexts"`);
}

/** Windows PowerShell's `>` writes UTF-16. The decoder drops a byte-order mark. */
function decode(bytes: Buffer): string {
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)] ?? 'utf-8';
  return new TextDecoder(encoding).decode(bytes);
}

function namedEntries(file: string, list: unknown, field: string): [string, Fields][] {
  if (list === undefined || list === null) return [];
  if (!Array.isArray(list) || !list.every(isFields)) {
    throw new ConfigError(`in the kubeconfig ${printable(file)}, "${field}s" must be a list of "- name: …" entries`);
  }
  return list.map((entry) => {
    const fields = entry[field];
    return [textOf(entry.name), isFields(fields) ? withAbsolutePaths(fields, dirname(file)) : {}];
  });
}

function withAbsolutePaths(fields: Fields, folder: string): Fields {
  const result = { ...fields };
  for (const field of PATH_FIELDS) {
    const path = fields[field];
    if (typeof path === 'string' && path) result[field] = resolve(folder, path);
  }
  const { exec } = fields;
  // A bare command is looked up on PATH.
  if (isFields(exec) && /[\\/]/.test(textOf(exec.command)))
    result.exec = { ...exec, command: resolve(folder, textOf(exec.command)) };
  return result;
}
