import { CacheError } from '../machine/errors.js'

/** ioredis takes any query as options. Most would be ignored here, and some, such as `tls=false`, misread. */
const QUERY = new Map([
  ['family', /^[046]$/],
  ['db', /^\d+$/],
  ['username', /^/],
  ['password', /^/],
])

/** A URL may hold a bare `%`, on which ioredis throws. */
function decodes(text: string): boolean {
  try {
    decodeURIComponent(text)
    return true
  } catch {
    return false
  }
}

function isRedisUrl({ protocol, username, password, hostname, pathname, searchParams, hash }: URL): boolean {
  // An unencoded `/`, `?` or `#` in a password puts a part of it in the host, and the rest in one of these.
  const rest =
    /^\/?\d*$/.test(pathname) &&
    hash === '' &&
    [...searchParams].every(([name, text]) => QUERY.get(name)?.test(text))
  return /^rediss?:$/.test(protocol) && hostname !== '' && rest && decodes(username) && decodes(password)
}

/** Refuses anything but a Redis URL. The message never repeats the text, which may hold a password. */
export function parseUrl(given: unknown): URL {
  const url = URL.canParse(String(given)) ? new URL(String(given)) : undefined
  // ioredis knows only Redis's schemes.
  if (url) url.protocol = url.protocol.replace(/^valkey/, 'redis')
  if (url && isRedisUrl(url)) return url
  throw new CacheError(
    'InvalidOption',
    'The URL of Redis must look like redis://[user:password@]host[:port][/db], or rediss:// for TLS. ' +
      'Percent-encode special characters in a password. A query may hold only `family` (0, 4 or 6), a `db` number, `username` and `password`.',
  )
}
