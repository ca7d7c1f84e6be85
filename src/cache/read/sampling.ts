// Where an audit sees the reads of a cache. `Deps` stands for one resource.
import type { Copy } from '../../machine/model.js'
import type { LoadCaller } from '../load/caller-context.js'
import type { Definition } from '../load/definition.js'
import type { LoadScope } from '../load/load-scope.js'
import type { Handle } from '../local/handle.js'

/** A read, at the moment at which one of its keys is answered. */
export interface SampledRead<Deps> {
  readonly deps: Deps
  readonly definition: Definition
  readonly context: LoadCaller
  /** The load that made the read, if one did. */
  readonly load: LoadScope | undefined
  /** The `audit` option of the call, or else of its resource. */
  readonly audit: number | false
}

export interface Sampler<Deps> {
  /** Called as each read begins. `true` sends it past the fast path, which knows neither its loader nor its context. */
  wants(deps: Deps, handle: Handle, audit: unknown): boolean
  /** Called before a reader that is past the fast path gets its outcome. There is a `copy` if that is a fresh hit. */
  served(read: SampledRead<Deps>, id: string, key: unknown, copy: Copy | undefined): void
}

export class Sampling<Deps> {
  /** It is set only while something is audited, so that other hits pay nothing. */
  active: Sampler<Deps> | undefined = undefined
  /** Called when a resource or a call asks to be audited. */
  onDemand: (() => void) | undefined = undefined
}
