import { type KeyboardEvent, type SubmitEvent, useEffect, useId, useRef, useState } from 'react'
import type { Price } from '../catalog.js'
import { setPrice } from './api.js'
import { formatCents, MAX_CENTS, parseCents } from './money.js'

interface Props {
  id: number
  name: string
  /** The latest price that this page knows of. It may change while the form is open. */
  price: Price
  /** The server has answered with the price in the database. */
  onPrice: (price: Price) => void
  onClose: (message: string) => void
}

/** How the last attempt to save went wrong. Its message is shown only while that still holds. */
type Failure =
  | { readonly kind: 'unreadable' | 'conflict' }
  | { readonly kind: 'unanswered'; readonly cents: number; readonly message: string }

function messageFor(
  failure: Failure | undefined,
  cents: number | undefined,
  seen: Price,
  price: Price,
): string {
  if (failure?.kind === 'unreadable')
    return `Enter a price like 12.50 or 12,50, up to ${formatCents(MAX_CENTS)}.`
  if (failure?.kind === 'conflict' && price.cents !== seen.cents && price.cents !== cents)
    return `Not saved: the price is now ${formatCents(price.cents)}.`
  if (failure?.kind === 'unanswered' && (price.version === seen.version || price.cents !== failure.cents))
    return `${failure.message} The price may not be saved. Try again.`
  return ''
}

/** Sets the price if it is still `replaced`. Saving the same price raises the version too, and is no conflict. */
async function replacePrice(id: number, cents: number, replaced: Price) {
  const answer = await setPrice(id, { cents, version: replaced.version })
  const isUnchanged = answer.conflict && answer.price.cents === replaced.cents
  return isUnchanged ? setPrice(id, { cents, version: answer.price.version }) : answer
}

export function PriceForm({ id, name, price, onPrice, onClose }: Props) {
  // The price that the user means to replace. It does not follow `price`, or a save could undo a change unseen.
  const [seen, setSeen] = useState(price)
  const [text, setText] = useState((price.cents / 100).toFixed(2))
  const [saving, setSaving] = useState(false)
  const [failure, setFailure] = useState<Failure>()
  const hasSent = useRef(false)
  const form = useRef<HTMLFormElement>(null)
  const input = useRef<HTMLInputElement>(null)
  const problemId = useId()

  const cents = parseCents(text)
  const problem = messageFor(failure, cents, seen, price)

  useEffect(() => input.current?.select(), [])
  useEffect(() => {
    // Only if the user is still here. A slow failure must not pull the page away from another form.
    if (problem && form.current?.contains(document.activeElement))
      form.current.scrollIntoView({ block: 'nearest' })
  }, [problem])

  async function save(replaced: Price) {
    if (saving) return
    input.current?.focus()
    if (cents === undefined) return setFailure({ kind: 'unreadable' })
    if (cents === replaced.cents && !hasSent.current) return onClose('Nothing to save.')
    hasSent.current = true
    setSeen(replaced)
    setSaving(true)
    try {
      const answer = await replacePrice(id, cents, replaced)
      onPrice(answer.price)
      if (answer.conflict) return setFailure({ kind: 'conflict' })
      onClose(
        answer.delayed ? 'Saved. Redis is unavailable or behind, so other pages may update late.' : 'Saved.',
      )
    } catch (error) {
      setFailure({ kind: 'unanswered', cents, message: (error as Error).message })
    } finally {
      setSaving(false)
    }
  }

  function submit(event: SubmitEvent) {
    event.preventDefault()
    void save(seen)
  }

  function type(next: string) {
    setText(next)
    // The next unfinished number is no mistake.
    if (failure?.kind === 'unreadable' && parseCents(next) !== undefined) setFailure(undefined)
  }

  // A request that has been sent cannot be taken back.
  const cancel = () => saving || onClose('')

  function onKeyDown(event: KeyboardEvent) {
    if (event.key === 'Escape') cancel()
    // Enter may still be held down from the button that opened the form.
    if (event.key === 'Enter' && event.repeat) event.preventDefault()
  }

  const changed = price.version > seen.version && price.cents !== seen.cents

  // The buttons use `aria-disabled`, because `disabled` would drop the keyboard focus.
  return (
    <form ref={form} onSubmit={submit} onKeyDown={onKeyDown}>
      <div className="row">
        <input
          ref={input}
          aria-label={`Price of ${name} in euros`}
          aria-describedby={problemId}
          aria-invalid={failure?.kind === 'unreadable'}
          inputMode="decimal"
          autoComplete="off"
          autoFocus
          readOnly={saving}
          value={text}
          onChange={({ target }) => type(target.value)}
        />
        <button className="primary" aria-disabled={saving}>
          {saving ? 'Saving…' : 'Save'}
        </button>
        <button type="button" aria-disabled={saving} onClick={cancel}>
          Cancel
        </button>
      </div>
      <p role="alert" id={problemId}>
        {problem}
      </p>
      {problem && failure?.kind === 'conflict' && (
        <button type="button" className="replace" aria-disabled={saving} onClick={() => void save(price)}>
          Replace {formatCents(price.cents)} with my price
        </button>
      )}
      <p role="status">
        {changed && !saving && !problem && `The price has changed to ${formatCents(price.cents)}.`}
      </p>
    </form>
  )
}
