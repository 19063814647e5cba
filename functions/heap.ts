import { setFlagsFromString } from 'node:v8';

/**
 * On a large machine V8 lets garbage grow to several times the live heap, and a pod's memory request would have to
 * cover that. Call it after start-up: a changed flag makes V8 refuse saved bytecode, Node's own included.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--heap-growing-percent=25');
  setFlagsFromString('--semi-space-growth-factor=1');
}
