import { CacheError } from '../machine/errors.js'

/** Replies of a Redis that is there but cannot serve anyone for now. */
const NOT_SERVING = /\b(LOADING|BUSY|CLUSTERDOWN|MASTERDOWN|TRYAGAIN|NOAUTH|WRONGPASS|MOVED|ASK)\b/

const ADVICE: readonly (readonly [RegExp, (prefix: string) => string])[] = [
  [/\bOOM\b/, () => 'Its memory is full. Set maxmemory-policy to allkeys-lru, or raise maxmemory.'],
  [/\bREADONLY\b/, () => 'It is a replica. Give the store a client of the primary.'],
  [
    /channel|publish/i,
    (prefix) => `Let its ACL user use the cache's channels: ACL SETUSER <user> &${prefix}:* +@pubsub`,
  ],
  [
    /NOPERM|ACL|user executing/,
    (prefix) => `Its ACL user needs scripts, and to read and write the keys ~${prefix}:*`,
  ],
]

/** Redis answered, and said no. */
export function refusal(reply: string, prefix: string): CacheError {
  // A script's hash and line would make each refusal of one cause look different.
  const reason = reply.replace(/\.? script: \w+, on @user_script.*|\.$/s, '')
  const advice = ADVICE.find(([pattern]) => pattern.test(reason))?.[1](prefix) ?? ''
  return new CacheError(
    'StoreRefused',
    `Redis refused a command (${reason}). ${advice}`.trim(),
    new Error(reply),
  )
}

export const foreignKey = (key: string): CacheError =>
  new CacheError(
    'StoreRefused',
    `The Redis key ${JSON.stringify(key)} holds something that is not a record that this release can read, and is left ` +
      'alone. Delete it, or give the cache another prefix.',
  )

export const unavailable = (reason: string): CacheError =>
  new CacheError('StoreUnavailable', `Redis is unavailable: ${reason}`, new Error(reason))

/** Whether a node answered that the command is for another node, or for later. */
export const isRedirection = (rejection: unknown): boolean =>
  /^(MOVED|ASK|TRYAGAIN|CLUSTERDOWN)\b/.test((rejection as Error).message)

/** Only the message is kept, because an ioredis error also holds the command: values, or a password. */
export function fromRejection(rejection: unknown, prefix: string): CacheError {
  const { name, message } = rejection as Error
  return name === 'ReplyError' && !NOT_SERVING.test(message) ? refusal(message, prefix) : unavailable(message)
}
