// One process's view of the off switch. It follows the record as a copy follows its own, and restores what the store has lost.
import type { ResourceOrName } from '../../cache/api/cache.js'
import type { CacheStats } from '../../cache/api/events.js'
import { checkName } from '../../cache/api/settings.js'
import type { Core } from '../../cache/core.js'
import { detached } from '../../cache/runtime/async-context.js'
import { isReadLately } from '../../machine/copy.js'
import { CacheError, closedError } from '../../machine/errors.js'
import type { Sent } from '../../machine/model.js'
import { EVERY_RESOURCE } from '../../store/port.js'
import { isOff, latestAt, merged, namesOff, NO_POSITIONS, type Positions, toEnable } from './positions.js'
import { changeRecord, readRecord, SWITCH, tryChange } from './record.js'

/** An eviction sends no notice, so while something is off the record is read this often. */
const GUARD_EVERY_MS = 1000

export class Switch {
  readonly #core: Core
  #known = NO_POSITIONS
  /** What this process has disabled, and the store has not taken yet. It is off here meanwhile. */
  readonly #owed = new Set<string>()
  /** `#known` with `#owed`. */
  #inForce = NO_POSITIONS
  /** When the last read that was answered was sent. */
  #read: Sent | undefined
  #reading: Promise<void> | undefined
  /** Whether the record may have changed since the running read was sent. */
  #changed = false
  #restoring = false
  #lastChange = Promise.resolve()
  #cancelGuard: (() => void) | undefined

  constructor(core: Core) {
    this.#core = core
    const { gateway, runtime } = core
    gateway.caps.confirm = () => this.#confirm()
    gateway.changes$.subscribe((change) => {
      if (change._tag === 'Recheck') void this.#confirm()
      const isCommit =
        change._tag === 'Keys' && change.resource === SWITCH.resource && change.what === 'committed'
      if (isCommit || (change._tag === 'Gap' && this.#known.size > 0)) this.#readAgain()
    })
    runtime.lifecycle.onClosed(() => this.#cancelGuard?.())
  }

  get state(): CacheStats['disabled'] {
    const defined = this.#core.resources.all.map(({ scope }) => scope.resource)
    const names = new Set([...this.#inForce.keys(), ...defined])
    names.delete(EVERY_RESOURCE)
    const resources = [...names].filter((name) => isOff(this.#inForce, name)).sort()
    return { all: isOff(this.#inForce, EVERY_RESOURCE), resources }
  }

  async disable(given: ResourceOrName | undefined): Promise<void> {
    const resource = this.#admit(given)
    this.#owed.add(resource)
    this.#apply()
    await this.#inTurn(() => this.#turn([resource], true))
  }

  /** The values are invalidated first, so no process finds the switch on and an old value still there. */
  async enable(given: ResourceOrName | undefined): Promise<void> {
    const { gateway, groupWrites } = this.#core
    const resource = this.#admit(given)
    await this.#inTurn(async () => {
      if (this.#owed.size > 0) await this.#turn([...this.#owed], true)
      this.#learn(orThrow(await readRecord(this.#core)))
      const names = toEnable(this.#known, resource)
      // This removes what the records remember of recent writes, so it must count as one under any `originLag`.
      for (const name of names) await groupWrites.invalidateAll({ ...gateway.scopeOf(name), lagMs: 1 })
      if (names.length > 0) await this.#turn(names, false)
    })
  }

  #admit(given: ResourceOrName | undefined): string {
    if (this.#core.runtime.lifecycle.state !== 'open') throw closedError()
    return nameOf(given)
  }

  /** Changes take effect in the order of their calls, and `close` waits for them. */
  #inTurn(change: () => Promise<void>): Promise<void> {
    const { lifecycle } = this.#core.runtime
    lifecycle.beginWork()
    return (this.#lastChange = this.#lastChange.then(change, change).finally(() => lifecycle.endWork()))
  }

  async #turn(names: readonly string[], off: boolean): Promise<void> {
    const change = (stored: Positions, now: number) => this.#turned(stored, now, names, off)
    this.#noteStored(orThrow(await changeRecord(this.#core, change)), off ? names : [])
  }

  /** The store's clock may have gone back, so the change also comes after all that this process remembers. */
  #turned(stored: Positions, now: number, names: readonly string[], off: boolean): Positions {
    const at = Math.max(now, latestAt(this.#known) + 1)
    return merged(stored, [...this.#known.values(), ...names.map((resource) => ({ resource, off, at }))])
  }

  #noteStored(stored: Positions, turnedOff: readonly string[]): void {
    if (turnedOff.includes(EVERY_RESOURCE)) this.#owed.clear()
    for (const name of turnedOff) this.#owed.delete(name)
    this.#learn(stored)
  }

  #confirm(): Promise<void> | undefined {
    const { gateway, runtime } = this.#core
    if (this.#read && isReadLately(this.#read, gateway.notices, runtime.clock.now())) return undefined
    return this.#startReading()
  }

  #readAgain(): void {
    this.#changed = true
    void this.#startReading()
  }

  #startReading(): Promise<void> | undefined {
    if (this.#core.runtime.lifecycle.state === 'closed') return undefined
    return (this.#reading ??= detached(() => this.#readOnce()))
  }

  async #readOnce(): Promise<void> {
    const { gateway, runtime } = this.#core
    const sent = { at: runtime.clock.now(), era: gateway.notices.era }
    this.#changed = false
    const stored = await readRecord(this.#core)
    this.#reading = undefined
    this.#read = stored instanceof CacheError || this.#changed ? undefined : sent
    if (this.#changed) void this.#startReading()
    if (stored instanceof CacheError) return
    this.#learn(stored)
    const isBehind = merged(stored, this.#known.values()) !== stored
    if (isBehind || this.#owed.size > 0) void this.#restore()
  }

  /** If it fails, or another process is at it, the next read shows whether it is still needed. */
  async #restore(): Promise<void> {
    if (this.#restoring || this.#core.runtime.lifecycle.state !== 'open') return
    this.#restoring = true
    let owed: string[] = []
    const stored = await tryChange(this.#core, (found, now) =>
      this.#turned(found, now, (owed = [...this.#owed]), true),
    )
    this.#restoring = false
    if (stored && !(stored instanceof CacheError)) this.#noteStored(stored, owed)
  }

  #learn(stored: Positions): void {
    this.#known = merged(this.#known, stored.values())
    this.#apply()
  }

  #apply(): void {
    const before = this.#inForce
    const owed = [...this.#owed].map((resource) => ({ resource, off: true, at: Infinity }))
    const after = (this.#inForce = merged(this.#known, owed))
    const names = new Set([...before.keys(), ...after.keys()])
    const changed = [...names].filter((name) => isOff(before, name) !== isOff(after, name))
    const isInUse = namesOff(after).length > 0
    const capOf = (resource: string): number => (isOff(after, resource) ? 0 : Infinity)
    this.#core.gateway.caps.set(this, isInUse ? capOf : undefined, changed)
    if (isInUse && !this.#cancelGuard) this.#guard()
  }

  #guard(): void {
    const { clock, lifecycle } = this.#core.runtime
    this.#cancelGuard = undefined
    if (namesOff(this.#inForce).length === 0 || lifecycle.state === 'closed') return
    const look = (): void => {
      void this.#startReading()
      this.#guard()
    }
    this.#cancelGuard = detached(() => clock.timer(look, GUARD_EVERY_MS, true))
  }
}

function orThrow<A>(result: A | CacheError): A {
  if (result instanceof CacheError) throw result
  return result
}

function nameOf(given: ResourceOrName | undefined): string {
  if (given === undefined) return EVERY_RESOURCE
  const resource = typeof given === 'function' ? (given as { resource?: unknown }).resource : given
  const name: unknown = typeof resource === 'object' && resource && 'name' in resource ? resource.name : given
  checkName(name)
  return name
}
