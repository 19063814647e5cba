// The flags that Kubernetes' libraries give to every CSI sidecar.
import { DURATION, flag, ignoredFlag, INTEGER, narrowed, SWITCH, TEXT } from './go-flags.ts';

const PATH = narrowed(TEXT, 'a plain path such as /metrics', (path) => /^\/[\w./~-]*$/.test(path));
const ONE_LOG = 'the log is always JSON lines on standard output';

export const COMPONENT_FLAGS = {
  'metrics-path': flag(PATH, '/metrics', 'the path of the metrics'),
  v: flag(INTEGER, '0', 'from 4 up, debug lines are logged too'),
  automaxprocs: ignoredFlag(SWITCH, 'false', "it tunes Go's scheduler"),
  vmodule: ignoredFlag(TEXT, '', 'it names Go source files'),
  'logging-format': ignoredFlag(TEXT, '', ONE_LOG),
  'log-flush-frequency': ignoredFlag(DURATION, '5s', ONE_LOG),
  'log-json-split-stream': ignoredFlag(SWITCH, 'false', ONE_LOG),
  'log-json-info-buffer-size': ignoredFlag(TEXT, '', ONE_LOG),
  'log-text-split-stream': ignoredFlag(SWITCH, 'false', ONE_LOG),
  'log-text-info-buffer-size': ignoredFlag(TEXT, '', ONE_LOG),
};
