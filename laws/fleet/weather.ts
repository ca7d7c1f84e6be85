import { type Mishap, UNANSWERED_MS, type Weather } from '../../src/testing/network.js'
import type { Fault } from './history.js'
import type { Network } from './scenario.js'

interface Conditions {
  readonly network: Network
  readonly random: () => number
  /** False in the healed phase. */
  readonly stormy: () => boolean
  /** Tells the checker of a fault, and for how long it can have effects. */
  readonly report: (kind: Fault['kind'], forMs: number) => void
}

/** The longest that a request is delayed without the caller giving up, and with. */
const OVERTAKEN_MS = 200
const RESENT_WITHIN_MS = 2000
const NOTICE_WITHIN_MS = 4000

/** The faults of one link, drawn message by message. */
export function weather({ network, random, stormy, report }: Conditions): Weather {
  const strikes = (share: number): boolean => share > 0 && stormy() && random() < share
  /** Mostly short, so that races are close. */
  const upTo = (limitMs: number): number => Math.ceil(random() ** 3 * limitMs)
  return {
    vouches: network.topology === 'primary',
    identifiesServer: !network.anonymous,
    queues: random() < 0.5,
    latencyMs: () => Math.round(random() * network.latencyMs),
    request(): Mishap | undefined {
      if (!strikes(network.badRequests)) return undefined
      const draw = network.onlyLate ? 0 : random()
      if (draw < 0.75) {
        const delayMs = upTo(OVERTAKEN_MS)
        report(draw < 0.25 ? 'lateRequest' : 'resentRequest', delayMs)
        return { _tag: draw < 0.25 ? 'Late' : 'Resent', delayMs }
      }
      const resentAfterMs = draw < 0.85 ? undefined : upTo(RESENT_WITHIN_MS)
      report('lostReply', Math.max(UNANSWERED_MS, resentAfterMs ?? 0))
      return { _tag: 'ReplyLost', resentAfterMs }
    },
    notice() {
      if (!strikes(network.badNotices)) return [0]
      const draw = random()
      const lateMs = draw < 0.5 ? 0 : upTo(NOTICE_WITHIN_MS)
      report(draw < 0.5 ? 'lostNotice' : 'lateNotice', lateMs)
      return draw < 0.5 ? [] : draw < 0.85 ? [lateMs] : [0, lateMs]
    },
  }
}
