// Every export of every entry is the same object by `import` as by `require`.
import assert from 'node:assert/strict'
import { createRequire } from 'node:module'

const require = createRequire(import.meta.url)
const entries = require('./entries.json')
for (const entry of entries) {
  const imported = await import(entry)
  const required = Object.entries(require(entry))
  assert.notDeepEqual(required, [], entry)
  for (const [name, value] of required) assert.equal(imported[name], value, `${name} of ${entry}`)
}
console.log(`${entries.length} entries`)
