// Sends commands through one of Freshet's own clients, and scripts by their hash.
import { createHash } from 'node:crypto'
import type { Cluster, Redis } from 'ioredis'

type Command = Parameters<Redis['sendCommand']>[0]

const isNoScript = (rejection: unknown): boolean =>
  rejection instanceof Error && rejection.message.startsWith('NOSCRIPT')

const encodeArg = (arg: string): string => `$${Buffer.byteLength(arg)}\r\n${arg}\r\n`

/** What comes before a command's arguments. */
const encodeName = (name: string, argCount: number): string => `*${argCount + 1}\r\n${encodeArg(name)}`

function encodeArgs(args: readonly string[]): string {
  let text = ''
  for (const arg of args) text += encodeArg(arg)
  return text
}

/** Takes the place of a client's socket, as a pipeline's does, and gathers what is written until `end`. */
class Gathering {
  readonly #client: Redis
  #text: string | undefined = ''

  constructor(client: Redis) {
    this.#client = client
  }

  /** A command that the client has held back comes after the end. */
  write(text: string): void {
    if (this.#text === undefined) this.#client.stream.write(text)
    else this.#text += text
  }

  end(): void {
    if (this.#text) this.#client.stream.write(this.#text)
    this.#text = undefined
  }
}

export class Commands<Client extends Redis | Cluster = Redis> {
  readonly client: Client
  /** Gives the client's own kind of command, unsent. */
  readonly #maker: Record<'call' | 'callBuffer', (name: string) => Command>
  readonly #slot: number | undefined
  /** The hash of each script that has been sent. */
  readonly #hashes = new Map<string, string>()
  /** For `readEach`, an unsent command of each name. */
  readonly #models = new Map<string, Command>()
  #gathering: Gathering | undefined

  /** A Cluster needs the `slot` to send them to. */
  constructor(client: Client, slot?: number) {
    this.client = client
    this.#maker = Object.create(client, { sendCommand: { value: (command: Command) => command } }) as never
    this.#slot = slot
  }

  /** With `callBuffer`, text in the reply comes as Buffers. */
  send(name: string, args: readonly string[], how: 'call' | 'callBuffer' = 'call'): Promise<unknown> {
    const command = this.#maker[how](name)
    // The arguments hold cached values. They stay out of `command.args`, which tracing libraries copy into spans.
    command.toWritable = () => encodeName(name, args.length) + encodeArgs(args)
    if (this.#slot !== undefined) command.getSlot = () => this.#slot as number
    this.client.sendCommand(command, this.#gathering as never)
    return command.promise
  }

  /**
   * Sends a read once for each key, of which there is at least one, since a command takes only one key where
   * there are shards. It gives Buffers, and `null` for a read that fails. They share one promise, as replies come in order.
   */
  readEach(name: string, keys: readonly string[], args: readonly string[] = []): Promise<unknown[]> {
    const model = this.#models.get(name) ?? this.#maker.callBuffer(name)
    this.#models.set(name, model)
    const replies: unknown[] = []
    let done!: () => void
    const promise = new Promise<void>((resolve) => (done = resolve))
    const resolve = (reply: unknown): void => {
      if (replies.push(reply) === keys.length) done()
    }
    const reject = (): void => resolve(null)
    const [start, end] = [encodeName(name, 1 + args.length), encodeArgs(args)]
    for (const key of keys) {
      const command = Object.create(model) as Command
      command.promise = promise
      command.resolve = resolve
      command.reject = reject
      command.toWritable = () => start + encodeArg(key) + end
      this.client.sendCommand(command, this.#gathering as never)
    }
    // The client's queue can keep these commands in V8's old generation, so they must let go of the replies.
    return promise.then(() => replies.splice(0))
  }

  /** Writes the commands that `send` sends as one text. A socket is slow to take many short ones, even when it is corked. */
  together(this: Commands, send: () => void): void {
    const gathering = (this.#gathering = new Gathering(this.client))
    try {
      send()
    } finally {
      this.#gathering = undefined
      gathering.end()
    }
  }

  /**
   * Runs a script. `defineCommand` does too, but until V8 has optimised it, each of its commands leaves a closure in the
   * old generation that keeps the request and reply alive.
   */
  run(lua: string, keys: readonly string[], args: readonly string[]): Promise<unknown> {
    const hash = this.#hashes.get(lua)
    const evaluate = (name: string, script: string): Promise<unknown> =>
      this.send(name, [script, String(keys.length), ...keys, ...args])
    if (hash === undefined) {
      this.#hashes.set(lua, createHash('sha1').update(lua).digest('hex'))
      return evaluate('eval', lua)
    }
    return evaluate('evalsha', hash).catch((rejection: unknown) => {
      if (!isNoScript(rejection)) throw rejection
      return evaluate('eval', lua)
    })
  }
}
