import type { Redis } from 'ioredis'
import { isReply } from '../errors.js'
import { ReconnectingClient } from './reconnecting-client.js'
import { assertOpen, copyOf } from './template.js'

const SENTINEL_PORT = 26_379
const SAME_SWITCH_MS = 10_000
/** How a Sentinel announces that another one has appeared, or has come back. */
const ANNOUNCEMENT = /^sentinel \S+ (\S+) (\d+) @ (\S+) /

interface Address {
  readonly host?: string
  readonly port?: number
}

interface Watch {
  readonly address: Address
  /** Whether it is in the user's options. The others were named by a Sentinel. */
  readonly given: boolean
  readonly connection: ReconnectingClient
}

/**
 * Listens to the Sentinels for a new primary, since the old one would go on taking writes for about 10 s. ioredis's
 * `failoverDetector` does this too, but its connections keep the process alive. Without Sentinels it does nothing.
 */
export class Sentinels {
  readonly #template: Redis
  readonly #onFailover: () => void
  readonly #watches = new Map<string, Watch>()
  #lastSwitch = { message: '', at: 0 }
  #closed = false

  constructor(template: Redis, onFailover: () => void) {
    this.#template = template
    this.#onFailover = onFailover
  }

  start(): void {
    for (const address of this.#template.options.sentinels ?? []) this.#watch(address, true)
  }

  /** Which Sentinels to ask for the primary. After each failure another comes first, and now and then each gets more time. */
  optionsAfter(failures: number): object {
    const watches = [...this.#watches.values()]
    const all = [
      ...watches.filter(({ connection }) => connection.ready),
      ...watches.filter(({ connection, given }) => given && !connection.ready),
    ].map(({ address }) => address)
    const first = failures % all.length
    const sentinels = [...all.slice(first), ...all.slice(0, first)]
    // Without a limit, ioredis keeps its connection to a silent Sentinel for ever, and with it the process.
    return all.length > 0 ? { sentinels, sentinelCommandTimeout: failures % 3 === 2 ? 5000 : 1000 } : {}
  }

  close(): void {
    this.#closed = true
    for (const { connection } of this.#watches.values()) connection.stop()
  }

  #watch(address: Address, given: boolean): void {
    const { host, port = SENTINEL_PORT } = address
    const key = `${host}:${port}`
    if (this.#closed || this.#watches.has(key)) return
    const template = this.#template
    const connection = new ReconnectingClient({
      create() {
        assertOpen(template)
        const { sentinelUsername: username, sentinelPassword: password, sentinelTLS: tls } = template.options
        return copyOf(template, { sentinels: null, host, port, db: 0, username, password, tls })
      },
      prepare: (client) => this.#subscribe(key, client),
      isRefusal: isReply,
      onChange() {},
    })
    this.#watches.set(key, { address, given, connection })
    connection.restart()
  }

  async #subscribe(source: string, client: Redis): Promise<void> {
    const { name = '' } = this.#template.options
    client.on('message', (channel, message) => {
      const [, host, port, primary] = ANNOUNCEMENT.exec(message) ?? []
      if (primary === name) this.#discover(source, [`${host}:${port}`])
      // Every Sentinel announces the same switch.
      else if (channel === '+switch-master' && message.startsWith(`${name} `) && !this.#isRepeat(message))
        this.#onFailover()
    })
    // An ACL may allow only the first subscription, which is the one that matters.
    const [others] = await Promise.all([
      client.call('sentinel', 'sentinels', name).catch(() => []),
      client.subscribe('+switch-master'),
      client.subscribe('+sentinel', '-sdown').catch(() => {}),
    ])
    const fieldOf = (fields: string[], field: string) => fields[fields.indexOf(field) + 1]
    this.#discover(
      source,
      (others as object[])
        .map((other) => (Array.isArray(other) ? other : Object.entries(other).flat()) as string[])
        .filter((fields) => !fieldOf(fields, 'flags')?.includes('s_down'))
        .map((fields) => `${fieldOf(fields, 'ip')}:${fieldOf(fields, 'port')}`),
    )
  }

  #isRepeat(message: string): boolean {
    const last = this.#lastSwitch
    this.#lastSwitch = { message, at: performance.now() }
    return message === last.message && this.#lastSwitch.at < last.at + SAME_SWITCH_MS
  }

  /** Also forgets the discovered Sentinels that are gone, except `source`, which is connecting. One that comes back is announced again. */
  #discover(source: string, addresses: readonly string[]): void {
    const { natMap, updateSentinels } = this.#template.options
    if (updateSentinels === false) return
    for (const [key, { given, connection }] of this.#watches)
      if (!given && key !== source && connection.unreachable && this.#watches.delete(key)) connection.stop()
    for (const text of addresses) {
      const colon = text.lastIndexOf(':')
      const mapped = typeof natMap === 'function' ? natMap(text) : natMap?.[text]
      this.#watch(mapped ?? { host: text.slice(0, colon), port: Number(text.slice(colon + 1)) }, false)
    }
  }
}
