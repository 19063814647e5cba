import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { isSea } from 'node:sea';
import type { Command } from 'commander';
import { packageFile } from '../util/package.ts';

/** What lab/demo/main.ts exports. */
interface Demo {
  main(options: { keep?: boolean }): Promise<void>;
}

export function define(command: Command): void {
  command
    .option('--keep', 'keep the cluster running until Ctrl-C, and print how to connect to it')
    .action((options: { keep?: boolean }) => loadDemo().main(options));
}

function loadDemo(): Demo {
  const bundle = isSea() ? undefined : packageFile('dist/demo.cjs');
  if (bundle && existsSync(bundle)) return createRequire(bundle)(bundle);
  throw new Error(
    `the demo is not in the ${isSea() ? 'executable' : 'image'}. ` +
      'Install the npm package and run `csi-expander demo` from there, ' +
      'or run `npm ci && npm run demo` in a clone of the repository.',
  );
}
