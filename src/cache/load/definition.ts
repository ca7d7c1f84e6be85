import type { EntryFormat } from '../entry/entry-format.js'
import type { ResourceSettings } from '../api/settings.js'

/**
 * How a read's values are loaded and stored. It travels with the read, so one resource can have several: one for each
 * call that brings its own loader, and one for each handle under `redefine`.
 */
export interface Definition extends Pick<ResourceSettings, 'load' | 'loadMany'> {
  readonly entries: EntryFormat
  /** The loader came with one read. It may use that caller's variables, so it is never called after the read has returned. */
  readonly atCallSite?: true
}

export const keysPerLoad = ({ loadMany }: Definition, { maxBatch }: { readonly maxBatch: number }): number =>
  loadMany ? maxBatch : 1
