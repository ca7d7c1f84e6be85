import type { RedisOptions } from 'ioredis'
import { connect, drivers, owned, startRedis } from './redis.js'
import { until } from './until.js'

const name = 'cache'

/** A primary, its replica, and one Sentinel that promotes the replica when the primary is gone for a second. */
export async function startSentinel() {
  const primary = await startRedis(['--repl-diskless-sync-delay', '0'])
  const replica = await startRedis(['--replicaof', primary.host, String(primary.port)])
  const follower = connect(replica)
  await until(async () => (await follower.info('replication')).includes('master_link_status:up'))

  const sentinel = await startRedis(['--sentinel'])
  const admin = connect(sentinel)
  await admin.call('SENTINEL', 'MONITOR', name, primary.host, primary.port, 1)
  await admin.call('SENTINEL', 'SET', name, 'down-after-milliseconds', 1000, 'failover-timeout', 3000)
  await until(async () => JSON.stringify(await admin.call('SENTINEL', 'REPLICAS', name)).includes('"ok"'))

  const sentinels = [{ host: sentinel.host, port: sentinel.port }]
  return {
    primary,
    replica,
    sentinel,
    address: { sentinels, name },
    /** Promotes the replica while the primary lives. */
    failOver: () => until(() => admin.call('SENTINEL', 'FAILOVER', name)),
    connect: (options: RedisOptions = {}, driver = drivers[0]) =>
      owned(new driver.Redis({ sentinels, name, ...options })),
  }
}
