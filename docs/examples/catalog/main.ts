import { startFleet } from './fleet.js'

const { a, b, stop } = await startFleet(Number(process.env.PORT ?? 3001), process.env.REDIS_URL)

console.log(`
Open these side by side, and change a price in one:

  Server A  ${a.url}
  Server B  ${b.url}

Ctrl-C stops everything.
`)

for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => void stop())
