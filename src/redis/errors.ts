import { CacheError } from '../machine/errors.js'
import type { Refusal } from '../store/port.js'

/** Replies of a Redis that is there but cannot serve as a primary for now. Another connection may reach one that can. */
const NOT_SERVING = /\b(LOADING|BUSY|CLUSTERDOWN|MASTERDOWN|TRYAGAIN|NOAUTH|WRONGPASS|READONLY)\b/

const ADVICE: readonly (readonly [RegExp, (prefix: string) => string])[] = [
  [/\bOOM\b/, () => 'Its memory is full. Set maxmemory-policy to allkeys-lru, or raise maxmemory.'],
  [
    /^(MOVED|ASK)\b/,
    () => "It is one node of a Cluster. Use `redisStore({ cluster: [url] })`, or pass ioredis's `Cluster`.",
  ],
  [/\bNOTIME\b/, () => 'Freshet orders loads and writes by that clock, and cannot cache on this server.'],
  [
    /channel|publish/i,
    (prefix) => `Let its ACL user use the cache's channels: ACL SETUSER <user> &${prefix}:* +@pubsub`,
  ],
  [
    /NOPERM|ACL|user executing/,
    (prefix) => `Its ACL user needs scripts, and to read and write the keys ~${prefix}:*`,
  ],
]

/** A script's hash and line would make each error of one cause look different. */
const reasonIn = (reply: string): string => reply.replace(/\.? script: \w+, on @user_script.*|\.$/s, '')

/** Redis answered, and said no. */
export function refusal(reply: string, prefix: string): CacheError {
  const reason = reasonIn(reply)
  const advice = ADVICE.find(([pattern]) => pattern.test(reason))?.[1](prefix) ?? ''
  return new CacheError(
    'StoreRefused',
    `Redis refused a command (${reason}). ${advice}`.trim(),
    new Error(reply),
  )
}

export function foreignKey(key: string): Refusal {
  const message =
    `The Redis key ${JSON.stringify(key)} holds something that is not a record that this release can read, and is left ` +
    'alone. Delete it, or give the cache another prefix.'
  return Object.assign(new CacheError('StoreRefused', message), { keyOnly: true })
}

export function unavailable(reason: string): CacheError {
  const advice = /\bREADONLY\b/.test(reason)
    ? ' If this lasts, give the store the address of the primary.'
    : ''
  return new CacheError(
    'StoreUnavailable',
    `Redis is unavailable: ${reasonIn(reason)}.${advice}`,
    new Error(reason),
  )
}

/** Whether Redis answered with an error, as opposed to not answering. */
export const isReply = (rejection: unknown): boolean => (rejection as Error).name === 'ReplyError'

/** Whether a node answered that the command is for another node. */
export const isRedirection = (rejection: unknown): boolean =>
  /^(MOVED|ASK)\b/.test((rejection as Error).message)

/** Only the message is kept, because an ioredis error may hold a password. The error for several addresses has only a code. */
export function messageOf(rejection: unknown): string {
  const { message, code } = rejection as NodeJS.ErrnoException
  // A server that does not know AUTH or HELLO quotes their arguments.
  return (message || String(code)).replace(/, with args beginning with.*/s, '')
}

export function fromRejection(rejection: unknown, prefix: string): CacheError {
  const message = messageOf(rejection)
  const refused = isReply(rejection) && !NOT_SERVING.test(message)
  return refused ? refusal(message, prefix) : unavailable(message)
}
