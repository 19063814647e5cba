// Runs the bundle with this process's arguments, and saves the bytecode of all that it ran.
import { loadBundle } from '../functions/bundle.ts';

const bundle = loadBundle(new URL('../dist/program.js', import.meta.url));
process.on('exit', () => bundle.saveBytecode());
bundle.run();
