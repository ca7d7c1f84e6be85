import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'

export const command = ['--import', 'tsx', fileURLToPath(new URL('../../src/cli/main.ts', import.meta.url))]

/** Runs `freshet-cache` as a user would. */
export const run = (args: string[], env = process.env) =>
  new Promise<{ code: unknown; stdout: string; stderr: string }>((resolve) => {
    execFile(process.execPath, [...command, ...args], { env }, (error, stdout, stderr) =>
      resolve({ code: error ? error.code : 0, stdout, stderr }),
    )
  })
