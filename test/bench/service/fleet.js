// The processes of a run: the shop's HTTP processes, and the relay in front of Redis.
import assert from 'node:assert/strict'
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { cleanUp } from '../../support/cleanup.js'
import { REDIS_DELAY_MS } from './settings.js'

const PATIENCE_MS = 120_000

/** Starts a process, whose first message is its port. */
async function start(file, settings, execArgv = []) {
  const child = fork(new URL(file, import.meta.url), [JSON.stringify(settings)], { execArgv })
  const exited = once(child, 'exit')
  const stop = () => (child.kill('SIGKILL'), exited)
  async function reply() {
    const message = once(child, 'message', { signal: AbortSignal.timeout(PATIENCE_MS) })
    return (await Promise.race([message, exited.then(() => assert.fail(`${file} has ended.`))]))[0]
  }
  async function ask(method, argument) {
    child.send({ method, argument })
    return (await reply()).result
  }
  cleanUp(stop)
  return { port: await reply(), ask, stop }
}

export const startRelay = (redis) =>
  start('delay.js', { redis, delayMs: REDIS_DELAY_MS }, ['--import', 'tsx'])

export async function startFleet(settings) {
  const servers = await Promise.all(
    Array.from({ length: settings.processes }, () => start('server.js', settings)),
  )
  return {
    servers,
    ports: servers.map(({ port }) => port),
    askAll: (method, argument) => Promise.all(servers.map(({ ask }) => ask(method, argument))),
    stop: () => Promise.all(servers.map(({ stop }) => stop())),
  }
}
