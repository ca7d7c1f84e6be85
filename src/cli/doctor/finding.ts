import { isReply } from '../../redis/errors.js'

/** The result of one check. Only `fail` changes the exit code. */
export interface Finding {
  readonly status: 'ok' | 'warn' | 'fail' | 'skipped'
  readonly detail: string
  readonly advice?: string
}

export const ok = (detail: string): Finding => ({ status: 'ok', detail })
export const warn = (detail: string, advice: string): Finding => ({ status: 'warn', detail, advice })
export const fail = (detail: string, advice: string): Finding => ({ status: 'fail', detail, advice })
export const skipped = (detail: string): Finding => ({ status: 'skipped', detail })

/** The reply, or nothing if Redis refuses the command, as managed services do with some. */
export const ifAllowed = <A>(reply: Promise<A>): Promise<A | undefined> =>
  reply.catch((error: unknown) => (isReply(error) ? undefined : Promise.reject(error)))
