import * as ioredis6 from 'ioredis'
import * as ioredis5 from 'ioredis5'
import { startServer } from '../../src/cli/server/start.js'
import { cleanUp } from './cleanup.js'

export interface Address {
  readonly host: string
  readonly port: number
}

/** The supported major versions, for `describe.each(drivers)('$name', (driver) => ...)`. */
export const drivers = [
  { name: 'ioredis 6', Redis: ioredis6.Redis, Cluster: ioredis6.Cluster },
  { name: 'ioredis 5', Redis: ioredis5.Redis, Cluster: ioredis5.Cluster },
] as unknown as [Driver, Driver]

export type Driver = { name: string } & Pick<typeof ioredis6, 'Redis' | 'Cluster'>

/** A server of the test's own, as in `startRedis(['--maxmemory', '2mb'])`. */
export async function startRedis(args?: Parameters<typeof startServer>[0]) {
  const server = await startServer(args)
  cleanUp(server.stop)
  return server
}

/** A client of a server or a proxy, with ioredis's default options unless others are given. */
export function connect({ host, port }: Address, options: ioredis6.RedisOptions = {}, driver = drivers[0]) {
  return owned(new driver.Redis({ host, port, ...options }))
}

/** Disconnects the client afterwards, and keeps ioredis from logging the faults that tests cause. */
export function owned<C extends ioredis6.Redis | ioredis6.Cluster>(client: C) {
  client.on('error', () => undefined)
  cleanUp(() => client.disconnect())
  return client
}
