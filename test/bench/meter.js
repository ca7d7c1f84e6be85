import { connectEach } from './connect.js'

const total = (numbers) => numbers.reduce((sum, number) => sum + number, 0)

const COUNTERS = {
  cpuSeconds: /^used_cpu_(?:sys|user):([\d.]+)/gm,
  bytesIn: /^total_net_input_bytes:(\d+)/gm,
  bytesOut: /^total_net_output_bytes:(\d+)/gm,
  // One for each key that a command finds, so an MGET counts all of its keys. So do the reads of a script.
  keyReads: /^keyspace_hits:(\d+)/gm,
}

/** The length of a string, or of a hash's values. Other types hold indexes, not rows. */
async function lengthOf(server, name) {
  const type = await server.type(name)
  if (type === 'string') return server.strlen(name)
  if (type !== 'hash') return 0
  const fields = await server.hkeysBuffer(name)
  return total(await Promise.all(fields.map((field) => server.hstrlen(name, field))))
}

/** Reads the servers' own counters, which tell what a contender did without taking its word for it. */
export async function createMeter(ports) {
  const servers = await connectEach(ports)
  const report = async () => (await Promise.all(servers.map((server) => server.info()))).join('')
  const sum = (text, pattern) => total([...text.matchAll(pattern)].map((match) => +match[1]))
  return {
    servers,
    /** The bytes that the keys under `prefix` hold, whatever their format. */
    async storedBytes(prefix) {
      const lengths = servers.map(async (server) => {
        const names = await server.keysBuffer(`*${prefix}[:~]*`)
        return total(await Promise.all(names.map((name) => lengthOf(server, name))))
      })
      return total(await Promise.all(lengths))
    },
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
