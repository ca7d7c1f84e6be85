// Whatever these start is stopped after the test that started it or, if started outside one, after the file.
export { cleanUp, closeNow } from './cleanup.js'
export { startCluster, startShardedEndpoint, type ClusterNode } from './cluster.js'
export { committed } from './committed.js'
export { startProxy } from './proxy.js'
export { connect, drivers, startRedis, type Address, type Driver } from './redis.js'
export { startSentinel } from './sentinel.js'
export { until } from './until.js'
export { certificate } from './tls.js'
