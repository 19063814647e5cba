import type { Command } from 'commander';
import { syncTemplate } from './replace.ts';
import { onlyReference } from '../reference.ts';
import { addNamespaceOption, addSessionOptions, inSession, type Session, type SessionOptions } from '../session.ts';

export function define(command: Command): void {
  addSessionOptions(addNamespaceOption(command))
    .argument('<statefulset...>', 'NAME or statefulset/NAME')
    .option('--dry-run', 'show the new template sizes, and change nothing')
    .action((words: string[], options: SessionOptions) =>
      inSession(options, (session) => sync(session, words, options.dryRun)),
    );
}

async function sync(session: Session, words: string[], dryRun = false): Promise<void> {
  const { terminal, namespace } = session;
  const { name } = onlyReference(words, ['statefulset']);
  const changes = await syncTemplate(session, { namespace, name }, dryRun);
  for (const { template, from, to } of changes)
    terminal.say(
      `statefulset/${name}: template ${template} changed from ${from} to ${to}${dryRun ? ' (dry run)' : ''}`,
    );
  terminal.say(
    changes.length === 0
      ? `statefulset/${name} unchanged: its volumeClaimTemplates are up to date`
      : 'Declare the new size in your manifest too. Otherwise its next apply is refused, and some tools then delete the StatefulSet.',
  );
  terminal.result({ namespace, name, changes, dryRun });
}
