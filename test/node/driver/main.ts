// An offline-only CSI driver whose volumes are files behind loop devices.
import { parseArgs } from 'node:util';
import { playAttacher } from './attacher.ts';
import { serveController } from './controller.ts';
import { serveNode } from './node.ts';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { name: { type: 'string', default: '' }, 'never-ready': { type: 'boolean', default: false } },
});

process.on('SIGTERM', () => process.exit(0));
if (positionals[0] === 'node') serveNode(values.name, process.env.NODE_NAME ?? '');
else if (positionals[0] === 'attacher') void playAttacher(values.name);
else serveController(values.name, !values['never-ready']);
