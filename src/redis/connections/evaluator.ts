// Runs scripts by their hash. `defineCommand` does too, but until V8 has optimised it, each of its commands leaves a
// closure in the old generation that keeps the request and reply alive. That slows the first seconds of a burst.
import { createHash } from 'node:crypto'
import type { Cluster, Redis } from 'ioredis'

const isNoScript = (rejection: unknown): boolean =>
  rejection instanceof Error && rejection.message.startsWith('NOSCRIPT')

export class Evaluator {
  readonly #client: Redis | Cluster
  /** The client as if it did not pipeline by itself, since commands are batched already. */
  readonly unpipelined: Redis
  /** Each script that has been sent, and on which socket. A new one may lead to a server that lacks it. */
  readonly #sent = new Map<string, { readonly sha: string; readonly socket: unknown }>()

  constructor(client: Redis | Cluster) {
    this.#client = client
    this.unpipelined = Object.create(client, {
      options: { value: { ...client.options, enableAutoPipelining: false } },
      sendCommand: { value: (command: Parameters<Redis['sendCommand']>[0]) => client.sendCommand(command) },
    }) as Redis
  }

  /** A Cluster has no one socket, so through it the text is always sent. */
  run(lua: string, keys: readonly string[], args: readonly string[]): Promise<unknown> {
    const socket = this.#client.status === 'ready' ? (this.#client as Redis).stream : undefined
    const sent = this.#sent.get(lua)
    const inFull = (): Promise<unknown> => this.unpipelined.eval(lua, keys.length, ...keys, ...args)
    if (!socket || sent?.socket !== socket) {
      if (socket) this.#sent.set(lua, { sha: createHash('sha1').update(lua).digest('hex'), socket })
      return inFull()
    }
    return this.unpipelined.evalsha(sent.sha, keys.length, ...keys, ...args).catch((rejection: unknown) => {
      if (!isNoScript(rejection)) throw rejection
      return inFull()
    })
  }
}
