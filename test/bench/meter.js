import { connectEach } from './connect.js'

const COUNTERS = {
  cpuSeconds: /^used_cpu_(?:sys|user):([\d.]+)/gm,
  bytesIn: /^total_net_input_bytes:(\d+)/gm,
  bytesOut: /^total_net_output_bytes:(\d+)/gm,
  keyReads: /^keyspace_hits:(\d+)/gm,
}

/** Reads the servers' own counters, which tell what a contender did without taking its word for it. */
export async function createMeter(ports) {
  const servers = await connectEach(ports)
  const report = async () => (await Promise.all(servers.map((server) => server.info()))).join('')
  const sum = (text, pattern) => [...text.matchAll(pattern)].reduce((total, match) => total + +match[1], 0)
  return {
    servers,
    /** Gives a function that tells by how much the counters have since risen. */
    async start() {
      const before = await report()
      return async () => {
        const after = await report()
        const rise = Object.fromEntries(
          Object.entries(COUNTERS).map(([name, pattern]) => [
            name,
            sum(after, pattern) - sum(before, pattern),
          ]),
        )
        return { ...rise, bytesOut: rise.bytesOut - before.length }
      }
    },
  }
}
