import { test } from 'node:test'
import cases from './cases.cjs'

const { setImmediate } = globalThis
const settle = () => new Promise((resolve) => setImmediate(resolve))

for (const [name, check] of cases)
  await test(name, ({ mock }) => {
    mock.timers.enable()
    return check(async (ms) => {
      await settle()
      mock.timers.tick(ms)
      await settle()
    })
  })
