// These slow files run only with TEST_ALL, or when they are named, so that CI stays within 15 minutes.
const LONG = [
  'applications',
  'demo',
  'edit-installs',
  'edit-stories',
  'fault',
  'hold-fault',
  'load',
  'managed-certificates',
  'quorum',
  'resize-hazards',
  'resizers',
  'rollout-fault',
  'sidecar',
];
const leftOut = LONG.map((name) => `test/cluster/${name}.test.ts`).filter(
  (file) => !process.env.TEST_ALL && !process.argv.some((word) => word.endsWith(file)),
);
if (leftOut.length > 0 && process.argv.length === 2) console.error(`NOT RUN without TEST_ALL=1: ${leftOut.join(' ')}`);

export default {
  files: ['test/**/*.test.ts', '!test/node/**', ...leftOut.map((file) => `!${file}`)],
  extensions: { ts: 'module' },
  // Newer Nodes strip types themselves, and much faster.
  nodeArguments: process.features.typescript ? [] : ['--import=tsx'],
  // Tests start real processes and end them on exit, which a worker thread cannot do.
  workerThreads: false,
  timeout: '5m',
};
