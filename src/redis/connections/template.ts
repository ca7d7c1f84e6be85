// The user's client is only a template. Freshet copies its options, and sends no command through it.
import type { ConnectionOptions } from 'node:tls'
import type { Cluster, Redis, RedisOptions } from 'ioredis'
import { OWN_OPTIONS } from './reconnecting-client.js'

export type Template = Redis | Cluster

/** Gives the password that is valid now. */
export type PasswordSource = () => string | PromiseLike<string>

/** How to connect: a template, and what ioredis has no option for. */
export interface Target {
  readonly template: Template
  readonly passwordSource?: PasswordSource | undefined
  /** The TLS options for one node of a Cluster. */
  readonly tlsOfNode?: ((host: string) => ConnectionOptions) | undefined
}

/** An attempt to connect keeps the process alive, so none is made once the user has closed their client. */
export function assertOpen(template: Template): void {
  // ioredis 5 keeps its status when it is closed between two attempts to connect.
  if (template.status === 'end' || Reflect.get(template, 'manuallyClosing') === true)
    throw new Error('the ioredis client that the store was given has been closed.')
}

export const copyOf = (client: Redis, options: object = {}): Redis =>
  client.duplicate({ ...OWN_OPTIONS, ...options } as Partial<RedisOptions> as never)
