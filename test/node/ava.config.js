import base from '../../ava.config.js';

// The files share one cluster, and each installs and removes the product, so they take turns.
export default {
  ...base,
  files: ['test/node/*.test.ts'],
  // The guard-only install is measured against the standalone one.
  sortTestFiles: (a, b) => b.localeCompare(a),
  concurrency: 1,
  failFast: true,
  timeout: '15m',
};
