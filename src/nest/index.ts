export { Cached, type CachedOptions } from './cached.js'
export { Invalidates, type InvalidatesOptions } from './invalidates.js'
export { FreshetCache, FreshetModule } from './module.js'
export { type MethodResource, resourceOf } from './resource-of.js'
