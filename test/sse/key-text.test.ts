import { fc, test } from '@fast-check/vitest'
import { expect } from 'vitest'
import { keyFromText, keyToText } from '../../src/sse/key-text.js'

const { key } = fc.letrec((tie) => ({
  key: fc.oneof(
    { maxDepth: 3 },
    fc.string({ unit: fc.constantFrom('~', 'd', 'n', '1', '"', '\n', '\ud800') }),
    fc.integer(),
    fc.bigInt(),
    fc.boolean(),
    fc.date({ noInvalidDate: true }),
    fc.array(fc.option(tie('key'))),
    fc.dictionary(fc.string(), tie('key'), { noNullPrototype: true }),
  ),
}))

test.prop([key], { seed: 6, numRuns: 500 })('a key reaches the server as it was', (sent) => {
  expect(keyFromText(keyToText(sent))).toEqual(sent)
})
