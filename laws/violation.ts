/** The name of a law, as docs/laws.md gives it. */
export type LawName = FleetLaw | StoreLaw | CodecLaw | 'honest-audit'

export type FleetLaw =
  | 'single-flight'
  | 'lease-exclusive'
  | 'lease-owned'
  | 'lease-expires'
  | 'one-outcome'
  | 'no-resurrection'
  | 'read-your-writes'
  | 'bounded-lag'
  | 'bounded-age'
  | 'spread'
  | 'stale-never-waits'
  | 'progress'
  | 'backoff'
  | 'load-limit'
  | 'independence'
  | 'hit-equals-miss'
  | 'isolation'
  | 'own-context'
  | 'ordered-streams'
  | 'honest-writes'
  | 'survives-failover'
  | 'survives-restart'
  | 'no-leaks'
  | 'parts-follow'
  | 'no-mix'
  | 'private-transactions'
  | 'replica-lag'
  | 'nested-progress'

export type StoreLaw =
  | 'lease-exclusive'
  | 'lease-owned'
  | 'lease-expires'
  | 'no-resurrection'
  | 'bounded-age'
  | 'backoff'
  | 'hit-equals-miss'
  | 'repeatable'
  | 'survives-failover'
  | 'separation'
  | 'notices'
  | 'matches-model'

export type CodecLaw = 'round-trip' | 'hit-equals-miss' | 'isolation'

/** What every check rejects with when a law is broken. The message holds the smallest example that was found. */
export class LawViolation extends Error {
  override readonly name = 'LawViolation'
  readonly law: LawName
  /** Pass this as `seed` to see the same failure again. */
  readonly seed: number | undefined

  constructor(law: LawName, detail: string, seed?: number) {
    super(`${law}: ${detail}`)
    this.law = law
    this.seed = seed
  }
}
