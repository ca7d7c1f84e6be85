import type { ChildProcess } from 'node:child_process'

type Method = (...args: never[]) => Promise<unknown>

type Message =
  | { readonly id: number; readonly method: string; readonly args: never[] }
  | { readonly id: number; readonly result?: unknown; readonly error?: string }

/** Calls a method at the other end of an IPC channel. */
export type Call<Remote extends Record<keyof Remote, Method>> = <M extends keyof Remote & string>(
  method: M,
  ...args: Parameters<Remote[M]>
) => Promise<Awaited<ReturnType<Remote[M]>>>

/** Offers `local`'s methods on an IPC channel, and returns the way to call those of the other end. */
export function exchangeCalls<Remote extends Record<keyof Remote, Method>>(
  channel: Pick<ChildProcess, 'send' | 'on'>,
  local: Readonly<Record<string, Method>>,
): Call<Remote> {
  const pending = new Map<number, PromiseExecutor>()
  let lastId = 0
  const send = (message: Message) =>
    channel.send(message, (error) => {
      if (error && 'method' in message) pending.get(message.id)?.reject(error)
    })

  channel.on('message', (message: Message) => {
    const { id } = message
    if ('method' in message) {
      local[message.method]?.(...message.args).then(
        (result) => send({ id, result }),
        (error: unknown) => send({ id, error: String(error) }),
      )
      return
    }
    if (message.error === undefined) pending.get(id)?.resolve(message.result as never)
    else pending.get(id)?.reject(new Error(message.error))
    pending.delete(id)
  })
  channel.on('disconnect', () => {
    for (const { reject } of pending.values()) reject(new Error('A process of the rehearsal ended early.'))
  })

  return (method, ...args) =>
    new Promise((resolve, reject) => {
      pending.set(++lastId, { resolve, reject })
      send({ id: lastId, method, args })
    })
}

interface PromiseExecutor {
  readonly resolve: (result: never) => void
  readonly reject: (error: Error) => void
}
