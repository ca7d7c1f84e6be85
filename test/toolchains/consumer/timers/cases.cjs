// What a test expects of the default clock once its runner has faked time. `pass(ms)` advances that time.
const assert = require('node:assert/strict')
const { createCache } = require('freshet-cache')

function counter(options) {
  let loads = 0
  return createCache().define('count', { load: async () => ++loads, freshFor: '10m', jitter: 0, ...options })
}

/** Holds how the promise has ended, so that a case fails and does not hang if it never does. */
function watch(promise) {
  const seen = {}
  promise.catch((error) => (seen.tag = error._tag))
  return seen
}

const never = () => new Promise(() => {})

module.exports = Object.entries({
  async 'a value expires after freshFor'(pass) {
    const count = counter()
    await count.get()
    await pass(599_000)
    assert.equal(await count.get(), 1)
    await pass(2000)
    assert.equal(await count.get(), 2)
  },

  async 'a stale value is served while it is refreshed'(pass) {
    const count = counter({ staleFor: '1h' })
    await count.get()
    await pass(601_000)
    assert.equal(await count.get(), 1)
    await pass(1000)
    assert.equal(await count.get(), 2)
  },

  async 'a watched value refreshes itself once in each lifetime'(pass) {
    const values = []
    const watching = counter()
      .value$()
      .subscribe((value) => values.push(value))
    for (let seconds = 0; seconds < 1260; seconds += 10) await pass(10_000)
    watching.unsubscribe()
    assert.deepEqual(values, [1, 2, 3])
  },

  async 'a load times out'(pass) {
    const read = watch(counter({ load: never, loadTimeout: '20s' }).get())
    for (let seconds = 0; seconds < 19; seconds++) await pass(1000)
    assert.equal(read.tag, undefined)
    for (let seconds = 0; seconds < 3; seconds++) await pass(1000)
    assert.equal(read.tag, 'LoadTimedOut')
  },

  async 'a read misses its deadline'(pass) {
    const read = watch(counter({ load: never }).get(1, { deadline: '2s' }))
    await pass(1900)
    assert.equal(read.tag, undefined)
    await pass(200)
    assert.equal(read.tag, 'DeadlineExceeded')
  },
})
