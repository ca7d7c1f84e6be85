import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { startRedis } from '../support/index.js'

test('with a 256 MB heap, what stands for a huge value is refused quickly, and such a record is a miss', async () => {
  const { port } = await startRedis()
  const args = ['--max-old-space-size=256', '--import', 'tsx', 'test/encoding/small-heap.ts', String(port)]
  const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 50_000 })
  const outcomes = JSON.parse(stdout)
  const expected = { value: /^InvalidValue: .*(16 MiB|holes)/, key: /^InvalidKey: /, record: /^loaded$/ }
  expect(Object.keys(outcomes)).toHaveLength(23)
  for (const [name, { outcome, cpuMs }] of Object.entries(outcomes)) {
    const pattern = name === 'value circular' ? /value\.self\.back is circular/ : expected[name.split(' ')[0]]
    expect(`${outcome}`, name).toMatch(pattern)
    expect(cpuMs, name).toBeLessThan(5000)
  }
})
