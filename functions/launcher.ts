#!/usr/bin/env node
import { loadBundle } from './bundle.ts';

loadBundle(new URL('program.js', import.meta.url)).run();
