import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { startCli } from '../../lab/cli.ts';
import { eventually } from '../../lab/eventually.ts';
import { runProgram } from '../../lab/program.ts';
import { packageFile } from '../../lib/util/package.ts';
import { hasControllers } from '../support/controllers.ts';
import { newFolder, owned } from '../support/lab.ts';

test('the demo tells its story, keeps a cluster on which its suggestions work, and cleans up', async (t) => {
  const TMPDIR = newFolder(t);
  const demo = owned(t, startCli(['demo', '--keep'], { env: { TMPDIR } }));
  const isDone = () => demo.stdout.endsWith('kubectl get pvc data\n');
  await eventually('the invitation', isDone, { timeout: 280_000, isHopeless: () => !demo.running });

  const [story, invitation] = demo.stdout.split('In another terminal:');
  let rest = story;
  for (const moment of [
    /denied the request: .*default\/reports .*1Gi to 2Gi.*disks.example.com.*report-writer/,
    /reports +2Gi +2Gi[^]*?2147483648 bytes/,
    /HealthTimeout .*2s.*not ready/,
    /Normal +Healthy/,
    /killed before it answers[^]*?does the work[^]*?archive +5Gi +5Gi/,
    /Warning: .*deferred/,
    /db-0 .*SchedulingGated/,
    /HoldLifted[^]*?10737418240 bytes/,
    ...(hasControllers
      ? [
          /kind: VolumeSize/,
          /(db-\d is evicted[^]*?is held[^]*?is ready[^]*?){3}/,
          /db .*20Gi +3\/3 +True/,
          /Never fewer than 2/,
        ]
      : [/This step is skipped/]),
  ]) {
    t.regex(rest, moment);
    rest = rest.slice(rest.search(moment));
  }
  t.false(story.includes('\u001b'), 'no colour in a pipe');

  const [exports, denied, remove, raise, show] = invitation.trim().split('\n');
  const paste = (line) => runProgram('sh', ['-c', `${exports}\n${line}`], { env: { KUBECACHEDIR: newFolder(t) } });
  t.regex((await paste(denied)).stderr, /denied the request/);
  t.is((await paste(remove)).code, 0);
  t.is((await paste(raise)).code, 0);
  await eventually('the claim to grow', async () => /\b2Gi\b/.test((await paste(show)).stdout));

  t.is((await demo.kill('SIGINT')).code, 0);
  t.deepEqual(readdirSync(TMPDIR), []);
  t.not((await paste(show)).code, 0);
});

test('the program holds nothing of the lab, and without the demo it says where to get it', async (t) => {
  t.false(readFileSync(packageFile('dist/program.js'), 'utf8').includes('KUBEBUILDER_ASSETS'));
  const image = newFolder(t);
  for (const file of ['package.json', 'dist/package.json', 'dist/cli.js', 'dist/program.js'])
    cpSync(packageFile(file), join(image, file));
  const { code, stderr } = await runProgram(process.execPath, [join(image, 'dist/cli.js'), 'demo']);
  t.is(code, 1);
  t.regex(stderr, /the demo is not in the image.*npm package/);
});
