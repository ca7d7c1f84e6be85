// Damaged and random input for each parser. FUZZ_RUNS raises the number of inputs for each, and FUZZ_SEED changes them.
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { copyOf, share } from '../../src/encoding/deserialize.js'
import { keyId } from '../../src/encoding/key.js'
import { registryOf } from '../../src/encoding/registry.js'
import { serialize } from '../../src/encoding/serialize.js'
import { unshare } from '../../src/encoding/shared.js'
import {
  entryInRecord,
  generationOf,
  parseRecord,
  recordTail,
  valueItemOf,
} from '../../src/redis/records/format.js'
import { keyFromText, keyToText } from '../../src/sse/key-text.js'
import { seededRandom } from '../../src/testing/random.js'

const runs = Number(process.env.FUZZ_RUNS ?? 5000)
const seed = Number(process.env.FUZZ_SEED ?? 1)
const timeout = 60_000 + runs

class Box {
  constructor(inside) {
    this.inside = inside
  }
}
const types = registryOf({ Box })
const url = new URL('https://example.com/')
const samples = (options) =>
  fc.sample(fc.anything({ maxDepth: 2, withDate: true, withBigInt: true, ...options }), {
    seed,
    numRuns: 200,
  })

const NUMBERS = ['0', '1', '-1', '1.5', '255', '4294967295', '4294967296', '1e9', '1e999', '9'.repeat(30)]

/** Gives `judge` each input that parses, with its result. Both outcomes must be common, or the inputs test little. */
function fuzz({ texts, pieces, parse, judge, mayThrow }) {
  const random = seededRandom(seed)
  const below = (limit) => Math.floor(random() * limit)
  const pick = (list) => list[below(list.length)]
  const insertions = [
    () => '',
    () => pick(pieces),
    () => pick(pieces),
    () => pick(NUMBERS),
    () => String.fromCharCode(below(pick([128, 256, 65_536]))),
    () => pick(texts).slice(below(20), below(80)),
    () => (below(20) === 0 ? pick(pieces).repeat(below(2000)) : ''),
  ]
  let parsed = 0
  for (let run = 0; run < runs; run++) {
    const fromNothing = run % 8 === 0
    let text = fromNothing ? '' : pick(texts)
    for (let edits = 1 + below(fromNothing ? 20 : 3); edits > 0; edits--) {
      const at = below(text.length + 1)
      text = text.slice(0, at) + pick(insertions)() + text.slice(at + pick([0, 0, 1, 1, 4, below(1000)]))
    }
    const [cpu, heap] = [process.cpuUsage(), process.memoryUsage.rss()]
    let outcome
    try {
      outcome = { result: parse(text) }
    } catch (error) {
      outcome = { error }
    }
    try {
      if (process.cpuUsage(cpu).user > 1e6 || process.memoryUsage.rss() - heap > 64e6)
        throw new Error('It took too much time or memory.')
      if ('result' in outcome) judge(outcome.result, text)
      else if (!mayThrow(outcome.error)) throw outcome.error
    } catch (cause) {
      throw new Error(`Seed ${seed} failed on ${JSON.stringify(text).slice(0, 2000)}`, { cause })
    }
    if (outcome.result !== undefined) parsed++
  }
  expect(parsed / runs).toBeGreaterThan(0.03)
  expect(parsed / runs).toBeLessThan(0.97)
  expect(Object.keys(Object.prototype)).toEqual([])
}

const values = [
  ...samples({ withMap: true, withSet: true, withTypedArray: true }).map((value, at) =>
    at % 4 ? value : new Box(value),
  ),
  [url, Buffer.from('ab'), '\ud800', 'x'.repeat(100), JSON.parse('{"__proto__":{"a":1}}')],
].map((value) => serialize(value, types))

test('the text of a value is refused, or gives every reader the same value', { timeout }, () => {
  fuzz({
    texts: values,
    pieces: [
      ...'\n\t,."\'#$+!?/=(<:;%&*@A[]'.split(''),
      '(0,',
      '<1,',
      ':2,',
      '*CBox',
      '*CURL',
      '&FBuffer',
      '__proto__',
      '"}); throw 1; ({"',
    ],
    parse: (text) => [share(text, types)],
    judge([shared], text) {
      const textOf = (value) => {
        try {
          return serialize(value, types)
        } catch (error) {
          // The reader allows more levels than the writer.
          if (/256 levels/.test(error.message)) return 'too deep'
          throw error
        }
      }
      expect(textOf(unshare(shared))).toBe(textOf(copyOf(text, types)))
    },
    mayThrow: (error) => !/call stack|array length|string length/.test(error.message),
  })
})

test(
  'a record is refused, or gives an entry whose times are numbers and whose tags are text',
  { timeout },
  () => {
    const now = 1_800_000_000_000
    const start = `F2${generationOf(now * 1000, 'ab12')}`
    const texts = values.map((text, at) => {
      const tagging = at % 2 ? { checkpoint: 'c1', tags: ['a', '}'] } : undefined
      const tail = recordTail({
        text,
        freshMs: 1000,
        staleMs: at % 3 ? Infinity : 0,
        errorMs: 0,
        loadMs: 5,
        computedMs: at % 5,
        tagging,
      })
      const others = ['', '{1:lt,5,9!', '{1:b9,2,5', '{2:v!,,1,,,'][at % 4]
      return `${start}${others}${valueItemOf('1')},,${tail}${at % 4 === 3 ? '\xff\n\n?' : ''}`
    })
    fuzz({
      texts,
      pieces: ['{', '}', ',', '!', 'z', 'f', ':v', '{1:v', '{2:l', '\xff', '\n', ' ', '[', '["",[1]]', start],
      parse(text) {
        const record = Buffer.from(text, 'latin1')
        const entry = entryInRecord(record, valueItemOf('1'), now)
        parseRecord(record, now)
        return entry
      },
      judge(entry) {
        if (!entry) return
        const { stamp, ageMs, freshMs, staleMs, errorMs, loadMs, computedMs, tagging } = entry
        expect([stamp, ageMs, freshMs, staleMs, errorMs, loadMs, computedMs].some(Number.isNaN)).toBe(false)
        expect(tagging?.tags.every((tag) => typeof tag === 'string') ?? true).toBe(true)
      },
      mayThrow: (error) => error.message === 'The head of the record has no end.',
    })
  },
)

test(
  'the text of a key is an InvalidKey, or gives a key that can be copied and sent again',
  { timeout },
  () => {
    const texts = samples({
      values: [fc.string(), fc.integer(), fc.constantFrom(null, undefined, url, new Box(1n))],
      withDate: false,
    }).map((part, at) => keyToText(at % 2 ? [part, new Date(at)] : new Box(part), types))
    fuzz({
      texts,
      pieces: [
        ...'[]{}",:~\\'.split(''),
        '"~u"',
        '~n',
        '~d',
        '~t',
        '["~tBox",',
        '[{},{"a":1}]',
        '"__proto__":',
        '"toJSON":',
        'null',
        '\\ud800',
      ],
      parse: (text) => keyFromText(text, types),
      judge(key) {
        const copies = [keyFromText(keyToText(key, types), types), copyOf(serialize(key, types), types)]
        for (const copy of copies) expect(keyId(copy, types)).toBe(keyId(key, types))
      },
      mayThrow: (error) => error._tag === 'InvalidKey',
    })
  },
)
