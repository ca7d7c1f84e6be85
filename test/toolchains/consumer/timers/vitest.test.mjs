import cases from './cases.cjs'

beforeEach(() => void vi.useFakeTimers())
afterEach(() => void vi.useRealTimers())

test.for(cases)('%s', ([, check]) => check((ms) => vi.advanceTimersByTimeAsync(ms)))
