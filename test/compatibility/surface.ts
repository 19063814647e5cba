// What a built checkout at `root` offers, as far as that can be read without a cluster.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { load } from 'js-yaml';
import { temporaryFolder } from '../../lab/cleanup.ts';
import { runCli } from '../../lab/cli.ts';
import type { LabCluster } from '../../lab/cluster.ts';
import { succeeded } from '../../lab/program.ts';

export const cliOf = (root: string) => join(root, 'dist/cli.js');

/** Paths from `root`, in order. */
function filesIn(root: string, folders: string[], ending: string) {
  const all = folders.flatMap((folder) =>
    readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' }).map((name) => join(folder, name)),
  );
  return all.filter((path) => path.endsWith(ending)).sort();
}

const read = (root: string, path: string) => readFileSync(join(root, path), 'utf8');

/** The help of a command such as "csi-expander serve admit", without its prose. */
export async function describeCommand(root: string, command: string) {
  const help = succeeded(await runCli([...command.split(' ').slice(1), '--help'], { cli: cliOf(root) }));
  const [usage, ...entries] = help.replace(/\n {3,}/g, ' ').split('\n');
  const flags = {};
  for (const entry of entries) {
    const [, short, name, value] = /^ {2}(?:(-\w), )?(--[\w-]+)( <)?/.exec(entry) ?? [];
    if (!name) continue;
    const choices = /choices: ((?:"\w+"(?:, )?)+)/.exec(entry)?.[1];
    flags[name] = {
      short,
      takesValue: Boolean(value),
      // Other defaults, such as "the context's", are prose.
      default: /default: ("[^"]*"|true|[\d/][^\s,)]*)[,)]/.exec(entry)?.[1].replaceAll('"', '') ?? null,
      choices: choices?.match(/\w+/g),
      env: /env: (\w+)/.exec(entry)?.[1],
    };
  }
  const groups = help.match(/^(Commands|Servers).*:\n( .*\n)+/gm) ?? [];
  const listed = groups.join('').match(/(?<=^ {2})[\w-]+/gm) ?? [];
  return {
    arguments: (usage.match(/[<[](?!options|flags|command)\S+/g) ?? []).join(' ').replace(/\w+/g, 'x'),
    commands: listed.filter((name) => name !== 'help').sort(),
    flags,
  };
}

export const manifestPaths = (root: string) => filesIn(root, ['knative', 'manifests'], '.yaml');

/** Runs `kubectl kustomize` on a user's kustomization of shipped folders. */
export async function build(
  lab: Pick<LabCluster, 'kubectl'>,
  root: string,
  { resources, components = [] }: { resources: string[]; components?: string[] },
) {
  const folder = temporaryFolder();
  const from = (paths: string[]) => paths.map((path) => relative(folder.path, join(root, path)));
  const kustomization = { resources: from(resources), components: from(components) };
  writeFileSync(join(folder.path, 'kustomization.yaml'), JSON.stringify(kustomization));
  return lab.kubectl(['kustomize', folder.path]).finally(() => folder.remove());
}

/** Each CRD, with one entry for each field of each version. */
export function describeCrds(root: string) {
  const paths = filesIn(root, ['manifests'], '/crd.yaml').filter((path) => !path.includes('/chart/'));
  const crds = paths.map((path) => load(read(root, path)));
  return Object.fromEntries(
    crds.flatMap(({ metadata, spec: { scope, names, versions } }) =>
      versions.map(({ name, served, subresources, additionalPrinterColumns, schema }) => [
        `${metadata.name}/${name}`,
        {
          scope,
          names,
          served,
          subresources,
          columns: additionalPrinterColumns.map((column) => column.name),
          fields: Object.fromEntries(fieldsOf(schema.openAPIV3Schema, '')),
        },
      ]),
    ),
  );
}

function* fieldsOf(schema, path: string) {
  const { type, default: fallback = null, properties = {}, items, additionalProperties } = schema;
  // One string, so that a new limit or a newly required field is a difference too.
  const limits = Object.keys(schema)
    .filter((key) => /^(required|min|max|pattern|format)/.test(key))
    .map((key) => `${key}=${schema[key]}`);
  yield [path || '.', { type, enum: schema.enum?.toSorted(), default: fallback, limits: limits.sort().join(' ') }];
  for (const [name, property] of Object.entries(properties)) yield* fieldsOf(property, `${path}.${name}`);
  if (items ?? additionalProperties) yield* fieldsOf(items ?? additionalProperties, `${path}[]`);
}

/** The source's annotations and labels, and whatever it spells like a reason, a state or an environment variable. */
export function namesInSource(root: string) {
  const paths = filesIn(root, ['functions', 'lib'], '.ts').filter((path) => !path.includes('/lab/'));
  const source = paths.map((path) => read(root, path));
  const code = source.join('\n').replace(/^\s*(\/\/|\/?\*).*/gm, '');
  const names = code.match(/csi-expander\.dev\/[\w-]+|(?<=')[A-Z]\w+(?=')|(?<=^ +)[A-Z]\w+(?=:)|(?<=env\.)[A-Z_]+/gm);
  return [...new Set(names)].sort();
}

/** Those of them that are public, because they have our prefix or the manual names them. */
export function publicNames(root: string) {
  const pages = filesIn(root, ['docs'], '.md').filter((path) => !/lab|test/.test(path));
  const manual = pages.map((path) => read(root, path)).join('\n');
  return namesInSource(root).filter((name) => name.includes('/') || manual.includes(`\`${name}\``));
}
