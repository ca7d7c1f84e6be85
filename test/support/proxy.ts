import { once } from 'node:events'
import { connect, createServer, type AddressInfo, type Socket } from 'node:net'
import { LOOPBACK } from '../../src/cli/server/start.js'
import { cleanUp } from './cleanup.js'
import type { Address } from './redis.js'

/** One client connection through the proxy. */
export interface Link {
  /** Whether it has sent SUBSCRIBE. */
  subscriber: boolean
  /** While set, its traffic vanishes both ways and its sockets stay open. */
  silent: boolean
  /** Which round trip its latest counted request belongs to. */
  trip: number
  readonly cut: () => void
}

/** A TCP proxy in front of `target` that injects faults. */
export async function startProxy(target: Address) {
  const links = new Set<Link>()
  let silenced: (link: Link) => boolean = () => false
  let delayMs = 0
  let delayed: (link: Link) => boolean = () => true
  let bytesPerMs = Infinity
  let dropsMessages = false
  let counter: { ignored: RegExp; answered: number } | undefined
  let trap: { request: RegExp; sprung: () => void } | undefined

  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: target.host, port: target.port, noDelay: true })
    const link: Link = {
      subscriber: false,
      silent: false,
      trip: 0,
      cut: () => {
        links.delete(link)
        client.destroy()
        upstream.destroy()
      },
    }
    let onReply: (() => void) | undefined
    const pass = (to: Socket, chunk: Buffer) => {
      link.silent ||= silenced(link)
      if (!link.silent) to.write(chunk)
    }
    links.add(link)
    for (const socket of [client, upstream]) socket.on('error', link.cut).on('close', link.cut)

    client.on('data', (chunk: Buffer) => {
      const text = chunk.toString('latin1')
      link.subscriber ||= /\r\ns?subscribe\r\n/i.test(text)
      if (trap?.request.test(text)) [onReply, trap] = [trap.sprung, undefined]
      const commands = text.split(/(?=\*\d+\r\n\$)/)
      if (counter && !commands.every((command) => counter!.ignored.test(command)))
        link.trip = counter.answered + 1
      pass(upstream, chunk)
      if (bytesPerMs === Infinity) return
      client.pause()
      setTimeout(() => client.resume(), chunk.length / bytesPerMs)
    })
    let replies = Promise.resolve()
    upstream.on('data', (chunk: Buffer) => {
      if (onReply) {
        link.cut()
        return onReply()
      }
      if (dropsMessages && chunk.includes('\r\nmessage\r\n')) return
      const due = delayMs > 0 && delayed(link) && new Promise((resolve) => setTimeout(resolve, delayMs))
      const [counting, answers] = [counter, link.trip]
      replies = replies
        .then(() => due)
        .then(() => {
          if (counting) counting.answered = Math.max(counting.answered, answers)
          pass(client, chunk)
        })
    })
  })
  await once(server.listen(0, LOOPBACK), 'listening')

  const cut = (which: (link: Link) => boolean = () => true) => {
    for (const link of links) if (which(link)) link.cut()
  }
  cleanUp(() => {
    server.close()
    cut()
  })
  const { port } = server.address() as AddressInfo
  return {
    host: LOOPBACK,
    port,
    url: `redis://${LOOPBACK}:${port}`,
    links,
    /** Closes connections: all, or those chosen. */
    cut,
    /** Drops the traffic of present and future connections, all or those chosen, and closes nothing. */
    silence(which: (link: Link) => boolean = () => true) {
      silenced = which
    },
    /** Ends `silence`. Connections that lost bytes are reset, as TCP never delivers a stream with a hole. */
    heal() {
      silenced = () => false
      cut((link) => link.silent)
    },
    /** Holds every reply back for this long, in order, on all connections or those chosen. */
    delay(ms: number, which: (link: Link) => boolean = () => true) {
      delayMs = ms
      delayed = which
    },
    /** Gives a function that tells the longest chain so far of requests that were each sent after a reply to the one before. */
    countRoundTrips(ignored: RegExp) {
      const own = (counter = { ignored, answered: 0 })
      for (const link of links) link.trip = 0
      return () => own.answered
    },
    /** Lets subscriptions succeed, and passes on none of their messages. */
    dropMessages() {
      dropsMessages = true
    },
    /** Limits how fast requests travel. */
    throttle(megabitsPerSecond: number) {
      bytesPerMs = megabitsPerSecond * 125
    },
    /** Sends new connections to another server, as a changed DNS name does. */
    retarget(server: Address) {
      target = server
    },
    /** Lets the next matching request run, then drops its reply and the connection, so that it is sent again. */
    dropReplyTo: (request: RegExp) => new Promise<void>((sprung) => (trap = { request, sprung })),
  }
}
