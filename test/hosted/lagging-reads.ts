import { once } from 'node:events'
import { type AddressInfo, connect as dial, createServer, type Socket } from 'node:net'
import { type Address, cleanUp, connect, startProxy, startRedis, until } from '../support/index.js'

/** Where the RESP2 value that starts at `at` ends, or `NaN` if some of it is still to come. */
function endOf(bytes: Buffer, at = 0): number {
  let end = bytes.indexOf('\r\n', at) + 2
  if (!(at < bytes.length) || end < 2) return NaN
  const count = Number(bytes.toString('latin1', at + 1, end - 2))
  if (bytes[at] === 36 && count >= 0) end += count + 2
  if (bytes[at] === 42) for (let item = 0; item < count; item++) end = endOf(bytes, end)
  return end <= bytes.length ? end : NaN
}

async function* valuesOf(socket: Socket) {
  let bytes = Buffer.alloc(0)
  for await (const chunk of socket) {
    bytes = Buffer.concat([bytes, chunk])
    for (let end; (end = endOf(bytes)) > 0; bytes = bytes.subarray(end)) yield bytes.subarray(0, end)
  }
}

/** One endpoint, for RESP2, that answers `GET` and `MGET` from a replica. The replica lags once `lag` is called. */
export async function startLaggingEndpoint() {
  const primary = await startRedis(['--repl-diskless-sync-delay', '0'])
  const replication = await startProxy(primary)
  const replica = await startRedis(['--replicaof', replication.host, String(replication.port)])
  const admin = connect(primary)
  await admin.set('barrier', 1)
  await until(async () => (await admin.wait(1, 100)) === 1)

  async function serve(client: Socket) {
    const [writes, reads] = [primary, replica].map(({ host, port }: Address) => {
      const socket = dial({ host, port, noDelay: true })
      client.on('close', () => socket.destroy())
      return { socket, replies: valuesOf(socket) }
    })
    for await (const request of valuesOf(client)) {
      const name = request.toString('latin1').split('\r\n')[2]!.toLowerCase()
      const { socket, replies } = /^m?get$/.test(name) ? reads! : writes!
      socket.write(request)
      if (name === 'subscribe') for await (const message of replies) client.write(message)
      else client.write((await replies.next()).value!)
    }
  }
  const server = createServer({ noDelay: true }, (client) => void serve(client).catch(() => client.destroy()))
  await once(server.listen(0, primary.host), 'listening')
  cleanUp(() => server.close())
  return {
    host: primary.host,
    port: (server.address() as AddressInfo).port,
    primary,
    lag: (ms: number) => replication.delay(ms),
  }
}
