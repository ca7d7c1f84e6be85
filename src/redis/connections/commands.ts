// Sends commands through an ioredis client, and scripts by their hash. Keys must have the client's `keyPrefix` already.
import { createHash } from 'node:crypto'
import type { Cluster, Redis } from 'ioredis'

type Command = Parameters<Redis['sendCommand']>[0]

const isNoScript = (rejection: unknown): boolean =>
  rejection instanceof Error && rejection.message.startsWith('NOSCRIPT')

export class Commands {
  readonly #client: Redis | Cluster
  /** Gives the client's own kind of command, unsent. That leaves out automatic pipelining, as these are batched already. */
  readonly #maker: Record<'call' | 'callBuffer', (name: string) => Command>
  /** Each script that has been sent, and on which socket. A new one may lead to a server that lacks it. */
  readonly #sent = new Map<string, { readonly sha: string; readonly socket: unknown }>()

  constructor(client: Redis | Cluster) {
    this.#client = client
    this.#maker = Object.create(client, {
      options: { value: { ...client.options, enableAutoPipelining: false, keyPrefix: '' } },
      sendCommand: { value: (command: Command) => command },
    }) as never
  }

  /** With `callBuffer`, text in the reply comes as Buffers. */
  send(name: string, args: string[], how: 'call' | 'callBuffer' = 'call'): Promise<unknown> {
    const command = this.#maker[how](name)
    // The constructor would flatten them, which takes longer than all else that is done to an argument.
    command.args = args
    this.#client.sendCommand(command)
    return command.promise
  }

  /**
   * Runs a script. `defineCommand` does too, but until V8 has optimised it, each of its commands leaves a closure in the
   * old generation that keeps the request and reply alive. A Cluster has no one socket, so through it the text is sent.
   */
  run(lua: string, keys: readonly string[], args: readonly string[]): Promise<unknown> {
    const socket = this.#client.status === 'ready' ? (this.#client as Redis).stream : undefined
    const sent = this.#sent.get(lua)
    const evaluate = (name: string, script: string): Promise<unknown> =>
      this.send(name, [script, String(keys.length), ...keys, ...args])
    if (!socket || sent?.socket !== socket) {
      if (socket) this.#sent.set(lua, { sha: createHash('sha1').update(lua).digest('hex'), socket })
      return evaluate('eval', lua)
    }
    return evaluate('evalsha', sent.sha).catch((rejection: unknown) => {
      if (!isNoScript(rejection)) throw rejection
      return evaluate('eval', lua)
    })
  }
}
