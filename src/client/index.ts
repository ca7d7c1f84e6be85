export { CacheError, type CacheErrorTag } from '../machine/errors.js'
export type { State } from '../machine/state.js'
export {
  type Client,
  type ClientOptions,
  connect,
  type RemoteResource,
  type ResourceTypes,
} from './connect.js'
