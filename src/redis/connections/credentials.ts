// Keeps a session's connections signed in while the password changes, as the tokens of ElastiCache IAM and Azure Entra do.
import type { Cluster, Redis, RedisOptions } from 'ioredis'
import { messageOf } from '../errors.js'
import { Commands } from './commands.js'
import type { PasswordSource, Template } from './template.js'

type Login = Pick<RedisOptions, 'username' | 'password'>

/** Azure closes a connection that has not shown a new token some minutes before the old one expires. */
const RENEW_EVERY_MS = 60_000
/** How long a new connection waits for the function. It leaves some of `FIRST_CONNECTION_MS` for connecting. */
const WAIT_MS = 1500
/** The function is called again if it has not answered by then. */
const LONGEST_CALL_MS = 10_000

function loginOf(template: Template): Login {
  const options = template.isCluster
    ? (template as Cluster).options.redisOptions
    : (template as Redis).options
  return { username: options?.username, password: options?.password }
}

async function passwordFrom(source: PasswordSource): Promise<string> {
  const password: unknown = await Promise.resolve()
    .then(source)
    .catch((cause: unknown) => {
      throw new Error(`the \`password\` function failed (${messageOf(Object(cause))}).`, { cause })
    })
  if (typeof password !== 'string') throw new Error('the `password` function must return text.')
  return password
}

export class Credentials {
  readonly #template: Template
  readonly #source: PasswordSource | undefined
  readonly #clients = new Set<Redis>()
  #login: Login
  /** Until then a client keeps what it was made with. A node of a Cluster may have a password of its own. */
  #hasChanged = false
  #call: { readonly done: Promise<void>; readonly at: number } | undefined
  #timer: NodeJS.Timeout | undefined

  /** Without a `source`, the password is the one that the template's options hold at the time. */
  constructor(template: Template, source: PasswordSource | undefined) {
    this.#template = template
    this.#source = source
    this.#login = loginOf(template)
  }

  /** Gives a client that has not connected yet the newest credentials. */
  async signIn(client: Redis): Promise<void> {
    this.keepCurrent(client)
    await this.renew()
  }

  /** Gives a client the latest known credentials, and all later ones until it ends. */
  keepCurrent(client: Redis): void {
    if (this.#hasChanged) Object.assign(client.options, this.#login)
    this.#clients.add(client)
    client.once('end', () => this.#clients.delete(client))
    // If this fails, the connections stay as they are, and the next new one reports why.
    this.#timer ??= setInterval(() => void this.renew().catch(() => {}), RENEW_EVERY_MS).unref()
  }

  /** Asks for the credentials. If the function is slow, the last ones serve meanwhile. */
  async renew(): Promise<void> {
    if (!this.#source) return this.#take(loginOf(this.#template))
    const late = new Promise<'late'>((resolve) => setTimeout(resolve, WAIT_MS, 'late').unref())
    if ((await Promise.race([this.#ask(this.#source), late])) === 'late' && !this.#hasChanged)
      throw new Error(`the \`password\` function did not answer within ${WAIT_MS} ms.`)
  }

  close(): void {
    clearInterval(this.#timer)
  }

  /** Connections that are made together share one call. */
  #ask(source: PasswordSource): Promise<void> {
    const at = performance.now()
    if (this.#call && at < this.#call.at + LONGEST_CALL_MS) return this.#call.done
    const done = passwordFrom(source)
      .then((password) => this.#take({ ...this.#login, password }))
      .finally(() => {
        if (this.#call?.done === done) this.#call = undefined
      })
    this.#call = { done, at }
    return done
  }

  #take(login: Login): void {
    if (login.password === this.#login.password && login.username === this.#login.username) return
    this.#login = login
    this.#hasChanged = true
    for (const client of this.#clients) this.#update(client)
  }

  #update(client: Redis): void {
    const { username, password } = Object.assign(client.options, this.#login)
    if (client.status !== 'ready' || !password) return
    // A connection that cannot sign in again, as a subscriber on RESP2, goes on as before until the server closes it.
    new Commands(client).send('auth', username ? [username, password] : [password]).catch(() => {})
  }
}
