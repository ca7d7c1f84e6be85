// What Redis says that a contender's keys take, for each cached row.
import assert from 'node:assert/strict'

export async function start({ job, meter, open, readAll }) {
  const { keyCount, prefix } = job
  const [server] = meter.servers
  assert.equal(await readAll(await open(), keyCount), keyCount)
  return {
    async round() {
      const names = await server.keys(`${prefix}[:~]*`)
      assert.ok(names.length >= keyCount, `Redis has ${names.length} keys for ${keyCount} rows`)
      const sizes = await Promise.all(names.map((name) => server.memory('USAGE', name, 'SAMPLES', 0)))
      return { bytes: sizes.reduce((sum, size) => sum + size) / keyCount }
    },
  }
}
