export { FeedError, type FeedErrorTag } from './errors.js'
export { type Feed, follow } from './follow.js'
export type { FollowOptions, RowHandler } from './options.js'
export type { FeedEvent, FeedStats } from './events.js'
