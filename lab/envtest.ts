import { createHash } from 'node:crypto';
import { mkdir, open, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '../lib/util/text.ts';
import { runProgram, succeeded } from './program.ts';

export interface Archive {
  url: string;
  sha512: string;
}

const VERSION = 'v1.34.1';
/** As envtest-releases.yaml in kubernetes-sigs/controller-tools lists them. */
const SHA512: Record<string, string> = {
  'darwin-amd64':
    'd9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0',
  'darwin-arm64':
    '43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809',
  'linux-amd64':
    'c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd',
  'linux-arm64':
    'bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903',
};
const PROGRESS_STEP = 10_000_000;

/** Undefined for a system that we have no checksum for. */
export function envtestArchive(platform: string, architecture: string): Archive | undefined {
  const system = `${platform}-${architecture === 'x64' ? 'amd64' : architecture}`;
  const sha512 = SHA512[system];
  if (!sha512) return undefined;
  const release = `https://github.com/kubernetes-sigs/controller-tools/releases/download/envtest-${VERSION}`;
  return { url: `${release}/envtest-${VERSION}-${system}.tar.gz`, sha512 };
}

/** Unpacks the archive into `<prefix>/bin`, but only if it has the pinned checksum. */
export async function downloadEnvtest(
  { url, sha512 }: Archive,
  prefix: string,
  progress: (message: string) => void,
): Promise<void> {
  const response = await fetch(url).catch((error: Error) => {
    throw new Error(`cannot download ${url}: ${messageOf(error.cause ?? error)}`);
  });
  if (!response.ok || !response.body) throw new Error(`${url} answered ${response.status}`);

  const [bin, archive] = [join(prefix, 'bin'), join(prefix, 'envtest.tar.gz')];
  await mkdir(bin, { recursive: true });
  const hash = createHash('sha512');
  const file = await open(archive, 'w');
  try {
    let bytes = 0;
    for await (const chunk of response.body as AsyncIterable<Uint8Array>) {
      await file.appendFile(chunk);
      hash.update(chunk);
      bytes += chunk.length;
      if (bytes % PROGRESS_STEP < chunk.length) progress(`Downloaded ${Math.floor(bytes / 1e6)} MB`);
    }
  } finally {
    await file.close();
  }
  if (hash.digest('hex') !== sha512) throw new Error(`${url} does not have the pinned checksum, so it was not used`);
  // The programs are in controller-tools/envtest/.
  succeeded(await runProgram('tar', ['-xzf', archive, '-C', bin, '--strip-components=2']));
  await rm(archive);
}
