import type { Command } from 'commander';
import { checkInstall } from './check.ts';
import { passes, type Finding } from './finding.ts';
import { addSessionOptions, inSession, type SessionOptions } from '../session.ts';
import type { Terminal, Tone } from '../terminal.ts';

const TONES: Record<Finding['result'], Tone> = { ok: 'good', warning: 'warning', unproven: 'warning', failed: 'bad' };
const LABEL_WIDTH = 10;

export function define(command: Command): void {
  addSessionOptions(command)
    .option('--strict', 'also fail if a check is unproven, which means that it could not be run')
    .action((options: SessionOptions & { strict?: boolean }) =>
      inSession(options, async ({ cluster, terminal }) => {
        const findings = await checkInstall(cluster);
        const passed = passes(findings, options);
        terminal.result({ passed, findings }, () => print(terminal, findings));
        if (!passed) process.exitCode = 1;
      }),
    );
}

function print(terminal: Terminal, findings: Finding[]): void {
  const count = (result: Finding['result']): number => findings.filter((each) => each.result === result).length;
  for (const { result, about, message, manifest } of findings) {
    terminal.labelled(result, TONES[result], `${about}: ${message}`, LABEL_WIDTH);
    for (const line of manifest?.split('\n') ?? []) terminal.say(line && ' '.repeat(LABEL_WIDTH) + line);
  }
  terminal.say();
  terminal.say(
    `${count('ok')} ok, ${count('warning')} with a warning, ${count('unproven')} unproven, ${count('failed')} failed`,
  );
}
