import { fallbackOf } from '../../src/machine/copy.js'
// One key's machine, driven by hand.
import { CacheError } from '../../src/machine/errors.js'
import { step, UNKNOWN } from '../../src/machine/step.js'
import { view } from '../../src/machine/view.js'
import { wakeAt } from '../../src/machine/watching.js'

export const DOWN = new CacheError('StoreUnavailable', 'down')
export const FULL = new CacheError('StoreRefused', 'full')
export const FAILURE = new CacheError('LoadFailed', 'origin')

/** Methods act on the latest flight unless they are given another, and return the effects in short. */
export class Key {
  state = UNKNOWN
  now = 0
  notices = { era: 0, listening: true, heartbeatEra: 0, heartbeatAt: -Infinity }
  effects = []

  constructor({ staleMs = 0, errorMs = 0, ...policy } = {}) {
    const meta = { staleMs, errorMs, marked: false, tags: undefined, offlineUntil: undefined }
    this.policy = {
      name: 'thing',
      meta,
      leaseMs: 3000,
      loadTimeoutMs: 30_000,
      offlineMs: 30_000,
      refreshAhead: false,
      abortWhenAbandoned: false,
      tagged: false,
      ...policy,
    }
  }

  get world() {
    return { now: this.now, policy: this.policy, notices: this.notices }
  }

  /** The state, as in `'Refreshing v1 self'`. */
  get shown() {
    const { _tag, value, reason, by, loading, error } = view(this.state, this.world)
    return [_tag, value, reason, by, loading && 'loading', error?._tag].filter(Boolean).join(' ')
  }

  get wakeAt() {
    return wakeAt(this.state, this.world)
  }

  get fallback() {
    return fallbackOf(this.state.copy, this.world)?.value
  }

  /** The last effect of that kind in the last step. */
  last(tag) {
    return this.effects.findLast(({ _tag }) => _tag === tag)
  }

  /** Moves to a time with every heartbeat vouching, or with none. */
  at(now, { vouched = true } = {}) {
    this.now = now
    if (vouched) this.notices = { ...this.notices, heartbeatEra: this.notices.era, heartbeatAt: now }
    return this
  }

  send(_tag, fields = {}) {
    const onFlight = !/^(Read|Heard|Write|Written|Tick|Gap|Recheck|Watched|Unwatched|Draining|Closed)$/.test(
      _tag,
    )
    if (_tag === 'Gap') this.notices = { ...this.notices, era: this.notices.era + 1 }
    const event = { _tag, random: 0, ...(onFlight && { flight: this.state.flights.at(-1)?.id }), ...fields }
    const { state, effects, decision } = step(this.state, event, this.world)
    this.state = state
    this.effects = effects
    return [...effects, ...(decision ? [decision] : [])].map(brief).filter(Boolean).join(', ')
  }

  read(need = 'any', random = 0) {
    return this.send('Read', { need, random })
  }

  /** `marking` is this process's own `markStale`. */
  hear(change) {
    if (change === 'marking') return this.send('Write', { kind: 'marked' })
    return this.send('Heard', { change })
  }

  /** `stored` describes the entry: `v${stamp}`, fresh for a minute unless it says otherwise. */
  reply(_tag, { stored, found, slot = true, flight, random = 0, ...rest } = {}) {
    const entry = stored && { ...this.#content(), stamp: 1, marked: false, tagging: undefined, ...stored }
    const usual = {
      lease: { token: 't', generation: 'g', stamp: 5 },
      failures: 0,
      stamp: 5,
      round: 'a',
      waitMs: 1000,
      error: FULL,
    }
    const reply = _tag instanceof CacheError ? _tag : { _tag, entry, ...usual, ...rest }
    const decoded = entry && { value: `v${entry.stamp}`, bytes: 1 }
    return this.send('Replied', {
      reply,
      found:
        found === null
          ? this.state.flights.find(({ id }) => id === (flight ?? this.state.flights.at(-1).id)).phase.known
          : (found ?? decoded),
      slot,
      random,
      ...(flight !== undefined && { flight }),
    })
  }

  loaded(content = {}, rest = {}) {
    return this.send('Loaded', {
      encoded: { ...this.#content(), value: 'new', bytes: 1, ...content },
      ...rest,
    })
  }

  /** Holds `v1` from the store. */
  holding(stored = {}) {
    this.read()
    this.reply('Hit', { stored })
    return this
  }

  /** Has a load under a lease, with one reader. */
  loading(reply = {}, need = 'any') {
    this.read(need)
    this.reply('Granted', reply)
    return this
  }

  /** Has had a load fail, as the fleet's `failures`th in a row. */
  failed(failures, reply = {}) {
    this.loading({ failures: failures - 1, ...reply }).send('Failed', { error: FAILURE })
    this.send('Released', { status: 'held' })
    return this
  }

  #content() {
    const { staleMs, errorMs } = this.policy.meta
    return { cacheable: true, freshMs: 60_000, staleMs, errorMs, loadMs: 0 }
  }
}

/** An answer shows its value, the last tickets that it reaches for any/fresh/new reads, and any failure with its own. */
function brief(effect) {
  const { _tag, take, after, answer, urgent } = effect
  if (_tag === 'Ask') return `Ask ${take}${after === undefined ? '' : ` after ${after}`}${urgent ? '!' : ''}`
  if (_tag === 'Enqueue') return `Enqueue${urgent ? '!' : ''}`
  if (_tag === 'Serve') return `Serve ${effect.value}${effect.stale ? ' stale' : ''}`
  if (_tag === 'ShowOnce')
    return `ShowOnce ${effect.value}${effect.stale ? ` ${effect.stale.replace('disconnected', 'offline')}` : ''}`
  if (_tag === 'Join') return effect.missed ? 'Join late' : 'Join'
  if (_tag === 'Report') return effect.what
  if (_tag === 'Abort' || _tag === 'Reject') return `${_tag} ${effect.error._tag}`
  if (_tag !== 'Answer') return _tag
  const { final, value, reach, hit, failure } = answer
  const served =
    reach.any + reach.fresh + reach.new > 0 && `${value} to ${reach.any}/${reach.fresh}/${reach.new}`
  const from = served && hit && `from ${hit.tier}${hit.stale ? ' stale' : ''}`
  const parts = [served, from, failure && `${failure.error._tag} to ${failure.reach}`].filter(Boolean)
  return final || parts.length > 0 ? [final ? 'End' : 'Offer', ...parts].join(' ') : ''
}
