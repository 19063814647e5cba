export default {
  files: ['test/**/*.test.ts', '!test/node/**'],
  extensions: { ts: 'module' },
  nodeArguments: ['--import=tsx'],
  // Tests start real processes and end them on exit, which a worker thread cannot do.
  workerThreads: false,
  timeout: '5m',
};
