import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, rmdirSync, statfsSync, truncateSync, writeFileSync } from 'node:fs';
import { diskFile, mark } from './disks.ts';
import { serve } from './serve.ts';

const isMounted = (path: string): boolean => readFileSync('/proc/self/mounts', 'utf8').includes(` ${path} `);

function mount(source: string, path: string, ...options: string[]): void {
  mkdirSync(path, { recursive: true });
  if (!isMounted(path)) execFileSync('mount', [...options, source, path]);
}

function unmount(path: string): void {
  if (isMounted(path)) execFileSync('umount', [path]);
}

// There is no provisioner: a disk is made when it is first used.
function makeDisk(id: string, bytes: number): void {
  writeFileSync(diskFile(id), '');
  truncateSync(diskFile(id), bytes);
  execFileSync('mkfs.xfs', ['-q', diskFile(id)]);
}

// A container has only the loop devices that existed at its start, often 8. The kernel adds more when mount asks.
function makeLoopDevices(): void {
  execFileSync('sh', ['-c', 'for n in $(seq 0 63); do [ -e /dev/loop$n ] || mknod /dev/loop$n b 7 $n; done']);
}

export function serveNode(name: string, node: string): void {
  makeLoopDevices();
  const endpoint = `/var/lib/kubelet/plugins/${name}/csi.sock`;
  serve(endpoint, 'node.proto', {
    'csi.v1.Node': {
      NodeGetInfo: () => ({ nodeId: node }),
      NodeGetCapabilities: () => ({
        capabilities: ['STAGE_UNSTAGE_VOLUME', 'EXPAND_VOLUME', 'GET_VOLUME_STATS'].map((type) => ({ rpc: { type } })),
      }),
      NodeStageVolume(request: { volumeId: string; stagingTargetPath: string; volumeContext: { bytes: string } }) {
        if (!existsSync(diskFile(request.volumeId))) makeDisk(request.volumeId, Number(request.volumeContext.bytes));
        mark(request.volumeId, 'staged', node, true);
        // The kernel frees a loop device that was made this way once it is unmounted, even by a crash.
        mount(diskFile(request.volumeId), request.stagingTargetPath, '-t', 'xfs', '-o', 'loop');
      },
      NodeUnstageVolume(request: { volumeId: string; path: string }) {
        unmount(request.path);
        mark(request.volumeId, 'staged', node, false);
      },
      NodePublishVolume(request: { stagingTargetPath: string; targetPath: string }) {
        mount(request.stagingTargetPath, request.targetPath, '-o', 'bind');
      },
      NodeUnpublishVolume(request: { path: string }) {
        unmount(request.path);
        if (existsSync(request.path)) rmdirSync(request.path);
      },
      NodeGetVolumeStats(request: { volumePath: string }) {
        const { bsize, blocks, bfree, bavail, files, ffree } = statfsSync(request.volumePath);
        const bytes = {
          unit: 'BYTES',
          total: blocks * bsize,
          used: (blocks - bfree) * bsize,
          available: bavail * bsize,
        };
        return { usage: [bytes, { unit: 'INODES', total: files, used: files - ffree, available: ffree }] };
      },
      NodeExpandVolume(request: { volumePath: string }) {
        execFileSync('xfs_growfs', [request.volumePath]);
      },
    },
  });
  serve(`/var/lib/kubelet/plugins_registry/${name}.sock`, 'registration.proto', {
    'pluginregistration.Registration': {
      GetInfo: () => ({ type: 'CSIPlugin', name, endpoint, supportedVersions: ['1.0.0'] }),
      NotifyRegistrationStatus: () => ({}),
    },
  });
}
