import http2 from 'node:http2';
import { connect } from 'node:net';
import { sleep } from '../util/sleep.ts';

const RETRY_INTERVAL = 250;

/**
 * Holds an idle connection to the driver until `signal` aborts, and tells when the driver comes and goes. One that
 * hangs up but takes the next connection, as a server with an idle limit does, has not gone.
 */
export async function followPresence(
  socketPath: string,
  signal: AbortSignal,
  onChange: (present: boolean) => void,
): Promise<void> {
  let present = false;
  const note = (now: boolean): void => {
    if (now !== present && !signal.aborted) onChange((present = now));
  };
  while (!signal.aborted) {
    const started = Date.now();
    const wasGreeted = await holdConnection(socketPath, signal, () => note(true));
    if (!wasGreeted) note(false);
    await sleep(started + RETRY_INTERVAL - Date.now(), signal);
  }
}

/** Resolves when the connection ends, with whether the driver ever answered on it. */
function holdConnection(socketPath: string, signal: AbortSignal, onGreeting: () => void): Promise<boolean> {
  return new Promise((resolve) => {
    let greeted = false;
    const session = http2.connect('http://localhost', { createConnection: () => connect(socketPath) });
    const end = (): void => {
      signal.removeEventListener('abort', end);
      session.destroy();
      resolve(greeted);
    };
    signal.addEventListener('abort', end);
    session.on('error', end).on('goaway', end).on('close', end);
    session.once('remoteSettings', () => {
      greeted = true;
      onGreeting();
    });
  });
}
