import { appendFileSync, existsSync, rmSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { temporaryFolder } from './cleanup.ts';

/** The storage behind a lab driver: sparse files, as large as the file system allows. Drivers may share it. */
export class Volumes {
  readonly #folder = temporaryFolder();
  /** What ControllerModifyVolume last set on each volume. */
  readonly parameters = new Map<string, Record<string, string>>();
  /** The volumes that the lab's node has attached, and those that it has mounted. */
  readonly attached = new Set<string>();
  readonly mounted = new Set<string>();
  readonly detachedAt = new Map<string, number>();

  isInUse(id: string): boolean {
    return this.attached.has(id) || this.mounted.has(id);
  }

  pathOf(id: string): string {
    return join(this.#folder.path, `${encodeURIComponent(id)}.img`);
  }

  /** Undefined if there is no such volume. */
  sizeOf(id: string): bigint | undefined {
    return existsSync(this.pathOf(id)) ? statSync(this.pathOf(id), { bigint: true }).size : undefined;
  }

  /** Makes the volume if need be, never shrinks it, and returns its size. */
  grow(id: string, bytes: bigint): bigint {
    appendFileSync(this.pathOf(id), '');
    const size = this.sizeOf(id) ?? 0n;
    if (size >= bytes) return size;
    truncateSync(this.pathOf(id), Number(bytes));
    return bytes;
  }

  delete(id: string): void {
    rmSync(this.pathOf(id), { force: true });
  }

  remove(): void {
    this.#folder.remove();
  }
}
