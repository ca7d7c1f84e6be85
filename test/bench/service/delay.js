// A process that stands between the shop and Redis, and holds each reply back.
import { startProxy } from '../../support/proxy.js'

const { redis, delayMs } = JSON.parse(process.argv[2])
const proxy = await startProxy(redis)
proxy.delay(delayMs)
process.on('disconnect', () => process.exit()).send(proxy.port)
