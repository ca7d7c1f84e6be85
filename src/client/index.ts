export { CacheError, type CacheErrorTag } from '../machine/errors.js'
export type { State } from '../machine/state.js'
export { type Client, type ClientOptions, connect, type ResourceTypes } from './connect.js'
export type { RemoteResource } from './resource.js'
