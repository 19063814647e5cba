import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { CLAIMS } from '../lib/kube/objects.ts';
import { GIBIBYTE } from '../lib/util/quantity.ts';
import { startCli } from '../lab/cli.ts';
import { encodeEvent, objectEvent, pingEvent } from '../lab/cloudevents.ts';
import { LOOPBACK, reservePort } from '../lab/ports.ts';
import { Program } from '../lab/program.ts';
import { addPlugin } from './contenders.ts';
import { alternate, milliseconds, newWorld, type Scenario } from './harness.ts';
import { comparison } from './report.ts';

interface Question {
  path?: string;
  headers?: Record<string, string>;
  body?: string;
  /** What the answer must contain. */
  expected?: string;
}

const BARE_SERVER = `require('http').createServer((_, answer) => answer.end()).listen(process.env.PORT, '${LOOPBACK}', () => console.log('listening'))`;

/** From the start of the process to its answer. Each program says when it listens, so nothing polls it meanwhile. */
async function firstAnswer(
  start: (env: NodeJS.ProcessEnv) => Program,
  { body, expected = '', ...question }: Question,
): Promise<number> {
  const port = await reservePort();
  const started = performance.now();
  const program = start({ PORT: `${port}` });
  await Promise.race([once(program.child.stdout, 'data'), program.ended]);
  const listening = performance.now() - started;
  const answering = await milliseconds(async () => {
    const [response] = await once(
      request({ host: LOOPBACK, port, method: 'POST', agent: false, ...question }).end(body),
      'response',
    );
    const answer = await text(response);
    if (response.statusCode >= 300 || !answer.includes(expected))
      throw new Error(`the first answer was ${response.statusCode} ${answer}: ${program.output}`);
  });
  await program.kill();
  return listening + answering;
}

export const coldStart: Scenario = {
  async *run(bench) {
    const world = await newWorld(bench, { advertises: ['OFFLINE'] });
    await addPlugin(bench, world);
    const [used, free] = [await world.claim(), await world.claim()];
    await world.pod({ claims: [used] });
    const object = { ...used, spec: { ...used.spec, resources: { requests: { storage: '2Gi' } } } };
    const review = { uid: 'u', kind: { kind: CLAIMS.kind }, operation: 'UPDATE', object, oldObject: used };

    const { kubeconfig } = bench.lab;
    const serve = (name: string, question: Question): Promise<number> =>
      firstAnswer((env) => startCli(['serve', name, `--bind-address=${LOOPBACK}`], { kubeconfig, env }), question);
    let size = 1;
    // Each first answer is real work: a denial, a whole offline resize, and a probe.
    const { bare, ...functions } = await alternate(3 * bench.rounds, {
      bare: () => firstAnswer((env) => new Program(process.execPath, ['-e', BARE_SERVER], { env }), {}),
      admit: () =>
        serve('admit', {
          path: '/validate',
          body: JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request: review }),
          expected: '"allowed":false',
        }),
      expand: async () => serve('expand', encodeEvent(objectEvent(CLAIMS, await world.raise(free, `${++size}Gi`)))),
      health: () => serve('health', encodeEvent(pingEvent())),
    });
    if (world.bytesOf(free) !== BigInt(size) * GIBIBYTE) throw new Error('expand answered before the volume had grown');
    for (const [name, samples] of Object.entries(functions)) {
      yield comparison(`Cold start of \`${name}\`, to its first answer`, 'ms', 4, samples, bare, 'bare Node: ');
    }
  },
};
