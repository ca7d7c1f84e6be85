import { execFile } from 'node:child_process'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'

const cwd = fileURLToPath(new URL('.', import.meta.url))

/** Writes Prisma's client. It needs no schema engine, but Prisma downloads one unless it is given a program in its place. */
export async function setup() {
  const env = { ...process.env, CHECKPOINT_DISABLE: '1', PRISMA_SCHEMA_ENGINE_BINARY: process.execPath }
  await promisify(execFile)(join(cwd, 'node_modules/.bin/prisma'), ['generate', '--no-hints'], { cwd, env })
}
