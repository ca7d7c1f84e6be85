// Each call is a mistake. The compiler's message for it must contain the text after the arrow.
import { createCache } from 'freshet-cache'

declare const find: (id: number, signal?: AbortSignal) => Promise<{ id: number }>
declare const all: (ids: number[], signal?: AbortSignal) => Promise<Map<number, { id: number }>>
const { define } = createCache()

define('a', { load: (id: number) => find(id), freshFor: 1, stalFor: 1 }) // → 'stalFor' does not exist
define('b', { load: (id: number, { signal }) => find(id, signal), freshFor: 1, stalFor: 1 }) // → 'stalFor' does not exist
define('c', { load: (id: number, { signal }) => find(id, signal), freshfor: 1 }) // → 'freshfor' does not exist
define('d', { loadMany: (ids: number[]) => all(ids), freshFor: 1, maxbatch: 1 }) // → 'maxbatch' does not exist
define('e', { loadMany: (ids: number[], { signal }) => all(ids, signal), freshfor: 1 }) // → 'freshfor' does not exist
define('f', { laod: (id: number) => find(id), freshFor: 1 }) // → 'laod' does not exist
define('g', { load: (id: number, { signal }) => find(id, signal) }) // → 'freshFor' is missing
define('h', { load: (id: number, { signal }) => find(id, signal), freshFor: true }) // → 'boolean' is not assignable
define('i', { freshFor: (row) => row.id, load: (id: number, c) => find(id, c.signal) }) // → Move the loader
