/** The way in which the application made a resource, which tells an operator how it writes its keys. */
export type DefinedBy = 'define' | 'memoize' | 'getOrSet' | '@Cached' | '@Cached with key'

/** The option that says so. A registered symbol, since a bundler may give each entry its own copy of this module. */
export const DEFINED_BY = Symbol.for('freshet-cache.definedBy')

/** Whether the resource's keys are lists of arguments. */
export const takesCalls = (definedBy: DefinedBy): boolean =>
  definedBy === 'memoize' || definedBy === '@Cached'
