// The flags that Kubernetes' libraries give to every CSI sidecar.
import { DURATION, flag, idleFlag, INTEGER, narrowed, SWITCH, TEXT } from './go-flags.ts';

const PATH = narrowed(TEXT, 'a plain path such as /metrics', (path) => /^\/[\w./~-]*$/.test(path));
const ONE_LOG = 'the log is always JSON lines on standard output';

export const COMPONENT_FLAGS = {
  'metrics-path': flag(PATH, '/metrics', 'the path of the metrics'),
  v: flag(INTEGER, '0', 'from 4 up, debug lines are logged too'),
  automaxprocs: idleFlag(SWITCH, 'false', "it tunes Go's scheduler"),
  vmodule: idleFlag(TEXT, '', 'it names Go source files'),
  'logging-format': idleFlag(TEXT, '', ONE_LOG),
  'log-flush-frequency': idleFlag(DURATION, '5s', ONE_LOG),
  'log-json-split-stream': idleFlag(SWITCH, 'false', ONE_LOG),
  'log-json-info-buffer-size': idleFlag(TEXT, '', ONE_LOG),
  'log-text-split-stream': idleFlag(SWITCH, 'false', ONE_LOG),
  'log-text-info-buffer-size': idleFlag(TEXT, '', ONE_LOG),
};
