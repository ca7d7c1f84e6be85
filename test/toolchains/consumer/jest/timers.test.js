const cases = require('../timers/cases.cjs')

beforeEach(() => void jest.useFakeTimers())
afterEach(() => void jest.useRealTimers())

test.each(cases)('%s', (_, check) => check((ms) => jest.advanceTimersByTimeAsync(ms)))
