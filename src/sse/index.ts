export type { Handler, HandlerOptions } from './bridge.js'
export { expose, type Exposed } from './expose.js'
export { fetchHandler, type FetchHandler } from './fetch.js'
export { nodeHandler, type NodeHandler } from './node.js'
