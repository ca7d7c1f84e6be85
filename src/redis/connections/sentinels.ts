import type { Redis } from 'ioredis'
import { ReconnectingClient } from './reconnecting-client.js'
import { assertOpen, copyOf } from './template.js'

const SENTINEL_PORT = 26_379

/**
 * Calls `onFailover` when a Sentinel announces a new primary. The old one would go on taking writes for about 10 s.
 * ioredis's `failoverDetector` does this too, but its connections keep the process alive.
 */
export function watchSentinels(template: Redis, onFailover: () => void): ReconnectingClient[] {
  return (template.options.sentinels ?? []).map(({ host, port = SENTINEL_PORT }) => {
    const watch = new ReconnectingClient({
      create() {
        assertOpen(template)
        const { sentinelUsername: username, sentinelPassword: password, sentinelTLS: tls } = template.options
        return copyOf(template, { sentinels: null, host, port, db: 0, username, password, tls })
      },
      prepare: (client) =>
        client
          .on('message', (_, message) => message.startsWith(`${template.options.name} `) && onFailover())
          .subscribe('+switch-master'),
      isRefusal: (reason) => (reason as Error).name === 'ReplyError',
      onChange() {},
    })
    watch.restart()
    return watch
  })
}
