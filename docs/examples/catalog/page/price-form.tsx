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

export function PriceForm({ id, name, price, onPrice, onClose }: Props) {
  // The price that the user means to replace. It does not follow `price`, or a save could undo a change unseen.
  const [seen, setSeen] = useState(price)
  const [text, setText] = useState((price.cents / 100).toFixed(2))
  const [saving, setSaving] = useState(false)
  const [problem, setProblem] = useState('')
  const form = useRef<HTMLFormElement>(null)
  const input = useRef<HTMLInputElement>(null)
  const problemId = useId()

  useEffect(() => input.current?.select(), [])
  useEffect(() => {
    // Only if the user is still here. A slow failure must not pull the page away from another form.
    if (problem && form.current?.contains(document.activeElement))
      form.current.scrollIntoView({ block: 'nearest' })
  }, [problem])

  async function save(event: SubmitEvent) {
    event.preventDefault()
    if (saving) return
    input.current?.focus()
    const cents = parseCents(text)
    if (cents === undefined)
      return setProblem(`Enter a price like 12.50 or 12,50, up to ${formatCents(MAX_CENTS)}.`)
    setProblem('')
    setSaving(true)
    try {
      const answer = await setPrice(id, { cents, version: seen.version })
      onPrice(answer.price)
      if (answer.conflict) {
        setSeen(answer.price)
        setProblem(
          `Not saved: the price is now ${formatCents(answer.price.cents)}. Save again to replace it.`,
        )
      } else {
        onClose(
          answer.delayed
            ? 'Saved. Redis is unavailable or behind, so other pages may update late.'
            : 'Saved.',
        )
      }
    } catch (error) {
      setProblem(`${(error as Error).message} The price may not be saved. Try again.`)
    } finally {
      setSaving(false)
    }
  }

  // A request that has been sent cannot be taken back.
  const cancel = () => saving || onClose('')

  function onKeyDown(event: KeyboardEvent) {
    if (event.key === 'Escape') cancel()
    // Holding Enter down must not save again after a conflict.
    if (event.key === 'Enter' && event.repeat) event.preventDefault()
  }

  const changed = price.version > seen.version && price.cents !== seen.cents

  // The buttons use `aria-disabled`, because `disabled` would drop the keyboard focus.
  return (
    <form ref={form} onSubmit={(event) => void save(event)} onKeyDown={onKeyDown}>
      <div className="row">
        <input
          ref={input}
          aria-label={`Price of ${name} in euros`}
          aria-describedby={problemId}
          aria-invalid={problem !== '' && parseCents(text) === undefined}
          inputMode="decimal"
          autoComplete="off"
          autoFocus
          readOnly={saving}
          value={text}
          onChange={({ target }) => setText(target.value)}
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
      <p role="status">{changed && !saving && `The price has changed to ${formatCents(price.cents)}.`}</p>
    </form>
  )
}
