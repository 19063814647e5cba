import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ExecutionContext } from 'ava';
import { load } from 'js-yaml';
import { runProgram } from '../../lab/program.ts';
import { packageFile } from '../../lib/util/package.ts';
import { newFolder } from './lab.ts';

export const { spec: RULES } = load(readFileSync(packageFile('manifests/prometheus/alerts.yaml'), 'utf8'));

/** Runs `promtool test rules` on the shipped alerts. */
export async function testRules(t: ExecutionContext, tests: object[]) {
  const cwd = newFolder(t);
  writeFileSync(join(cwd, 'rules.yaml'), JSON.stringify(RULES));
  writeFileSync(join(cwd, 'tests.yaml'), JSON.stringify({ rule_files: ['rules.yaml'], tests }));
  const { code, stdout, stderr } = await runProgram(process.env.PROMTOOL_BIN!, ['test', 'rules', 'tests.yaml'], {
    cwd,
  });
  t.is(code, 0, stdout + stderr);
  t.regex(stdout, /SUCCESS/);
}
