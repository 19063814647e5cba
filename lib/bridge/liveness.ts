import { Connection } from '../csi/connection.ts';
import { CsiError, goCodeName } from '../csi/errors.ts';
import { isDriverReady } from '../csi/identity.ts';
import { HttpError } from '../http/body.ts';
import { whyUnreachable } from './forward.ts';

/** Probes the driver, and answers as livenessprobe's /healthz does: "ok", or a 500 with the cause. */
export async function checkLiveness(socketPath: string, timeout: number): Promise<string> {
  const connection = new Connection({ endpoint: { kind: 'unix', path: socketPath } });
  try {
    if (await isDriverReady(connection, Date.now() + timeout)) return 'ok';
  } catch (error) {
    if (!(error instanceof CsiError)) throw error;
    const gone = error.code === 'UNAVAILABLE' && !connection.isUp;
    const details = gone ? await whyUnreachable(socketPath) : error.details;
    throw new HttpError(500, `rpc error: code = ${goCodeName(error.code)} desc = ${details}`);
  } finally {
    connection.close();
  }
  throw new HttpError(500, 'driver responded but is not ready');
}
