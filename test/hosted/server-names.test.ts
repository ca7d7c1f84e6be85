// Services that choose the server by the name in the TLS handshake (SNI).
import { once } from 'node:events'
import { type AddressInfo, connect as connectTcp } from 'node:net'
import { createServer } from 'node:tls'
import { expect, test } from 'vitest'
import { connectOnce } from '../../src/cli/connection.js'
import { expectEveryFeature } from '../outages/features.js'
import { Database, openShop } from '../outages/shop.js'
import { type Address, certificate, cleanUp, startCluster, startRedis } from '../support/index.js'

/** Ends TLS in front of a server, and drops a connection that does not ask for `name`. */
async function router(
  target: Address,
  { ca, key }: ReturnType<typeof certificate>,
  name: string | false = 'localhost',
) {
  const asked: string[] = []
  const SNICallback = (servername: string, done: (error: null) => void) => (
    asked.push(servername),
    done(null)
  )
  const server = createServer({ cert: ca, key, SNICallback }, (client) => {
    if (client.servername !== name) return void client.destroy()
    const upstream = connectTcp(target.port, target.host)
    const cut = () => [client, upstream].forEach((socket) => socket.destroy())
    for (const socket of [client, upstream]) socket.on('error', cut).on('close', cut)
    client.pipe(upstream).pipe(client)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  cleanUp(() => void server.close())
  return { port: (server.address() as AddressInfo).port, asked }
}

async function expectToWork(where: Parameters<typeof openShop>[0]) {
  const database = new Database()
  const [a, b] = [openShop(where, database), openShop(where, database)]
  await expectEveryFeature(a, b, database)
  expect([...a.outages(), ...b.outages()]).toEqual([])
}

test.for([
  { start: 'localhost', nodes: 'localhost' },
  { start: 'localhost', nodes: '127.0.0.1' },
  { start: '127.0.0.1', nodes: 'localhost' },
])('a Cluster at $start whose nodes are at $nodes gets its name', async ({ start, nodes }) => {
  const tls = certificate(start === 'localhost' ? undefined : start)
  const { primaries } = await startCluster()
  const natMap = {}
  for (const node of primaries)
    natMap[`${node.host}:${node.port}`] = { host: nodes, port: (await router(node, tls)).port }
  const { port } = await router(primaries[0], tls, start === 'localhost' ? start : false)
  await expectToWork({ cluster: [`valkeys://${start}:${port}`], tls: { ca: tls.ca }, natMap, family: 4 })
})

test("a node's certificate is still checked", async () => {
  const tls = certificate()
  const { primaries } = await startCluster()
  const { port } = await router(primaries[0], tls, false)
  const shop = openShop({ cluster: [`rediss://127.0.0.1:${port}`], tls: { ca: tls.ca } }, new Database())
  await shop.prices.get('k')
  await expect.poll(() => shop.outages()[0]?.error.message).toMatch(/altnames/)
})

test('one server gets its name, from the store and from the command line', async () => {
  const tls = certificate()
  const { port, asked } = await router(await startRedis(), tls)
  await expect(connectOnce(`valkeys://localhost:${port}?family=4`)).rejects.toThrow(/certificate/)
  expect(asked).toEqual(['localhost'])
  await expectToWork({ url: `valkeys://localhost:${port}`, tls: { ca: tls.ca }, family: 4 })
})

test('valkey:// is redis://', async () => {
  const url = (await startRedis()).url.replace('redis', 'valkey')
  await expectToWork(`${url}/2`)
  const client = await connectOnce(url)
  expect(await client.info('keyspace').finally(() => client.disconnect())).toContain('db2:')
})
