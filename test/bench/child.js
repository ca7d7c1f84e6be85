import { fork } from 'node:child_process'

const PATIENCE_MS = 300_000

/** Starts a process for one workload. `call` runs one of its methods there, one call at a time. */
export function startChild() {
  const child = fork(new URL('worker.js', import.meta.url), { execArgv: ['--expose-gc'] })
  const exited = new Promise((resolve) => child.once('exit', (code, signal) => resolve(signal ?? code)))
  return {
    call: (method, argument) =>
      new Promise((resolve, reject) => {
        const fail = (message) => reject(new Error(message))
        setTimeout(fail, PATIENCE_MS + (argument?.ms ?? 0), `no answer to ${method}`).unref()
        void exited.then((reason) => fail(`the process ended (${reason}) during ${method}`))
        child.once('message', ({ result, error }) => (error === undefined ? resolve(result) : fail(error)))
        child.send({ method, argument }, (error) => error && reject(error))
      }),
    async stop() {
      child.kill('SIGKILL')
      await exited
    },
  }
}
