import { setMaxListeners } from 'node:events';

/** Aborts on the first SIGTERM or SIGINT. The same signal a second time finds no listener, and ends the process at once. */
export function stopSignal(): AbortSignal {
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  for (const name of ['SIGTERM', 'SIGINT']) process.once(name, () => stopping.abort());
  return stopping.signal;
}
