import { useResource } from 'freshet-cache/react'
import { type MouseEvent, useEffect, useRef, useState } from 'react'
import { flushSync } from 'react-dom'
import type { Price, Product } from '../catalog.js'
import { products } from './api.js'
import { Badge } from './badge.js'
import { formatCents } from './money.js'
import { PriceForm } from './price-form.js'

const MESSAGE_MS = 8000

/** The first click may put another button under the pointer, which the second click of a double-click must not press. */
function ignoreSecondClick(event: MouseEvent) {
  if (event.detail < 2 || !(event.target instanceof HTMLButtonElement)) return
  event.preventDefault()
  event.stopPropagation()
}

/** A product that was added after the page had loaded. */
export function NewCard({ id }: { id: number }) {
  const { value } = useResource(products, id, { keepPrevious: true })
  return value && <Card listed={value} />
}

export function Card({ listed }: { listed: Product }) {
  // After a write, the old price stays in place, greyed out, until the new one has loaded.
  const { value: product, state } = useResource(products, listed.id, { initial: listed, keepPrevious: true })
  // The answer to a save arrives before the reloaded product does, so the card uses whichever is newer.
  const [answered, setAnswered] = useState<Price>(listed)
  const price = product && product.version > answered.version ? product : answered
  const { name, note } = product ?? listed

  const [editing, setEditing] = useState(false)
  const [message, setMessage] = useState('')
  const card = useRef<HTMLElement>(null)
  const editButton = useRef<HTMLButtonElement>(null)

  useEffect(() => {
    if (!message) return
    const timer = setTimeout(setMessage, MESSAGE_MS, '')
    return () => clearTimeout(timer)
  }, [message])

  function edit() {
    setMessage('')
    setEditing(true)
  }

  function close(outcome: string) {
    const hadFocus = card.current?.contains(document.activeElement)
    flushSync(() => {
      setEditing(false)
      setMessage(outcome)
    })
    if (hadFocus) editButton.current?.focus()
  }

  return (
    <article
      ref={card}
      className="card"
      data-state={state._tag}
      aria-label={name}
      onMouseDownCapture={ignoreSecondClick}
      onClickCapture={ignoreSecondClick}
    >
      <h3>{name}</h3>
      <p className="note">{note}</p>
      {editing ? (
        <PriceForm id={listed.id} name={name} price={price} onPrice={setAnswered} onClose={close} />
      ) : (
        <div className="row">
          <span className="price" aria-busy={state._tag === 'Expired'}>
            {product ? formatCents(price.cents) : '–'}
          </span>
          <button ref={editButton} aria-label={`Edit the price of ${name}`} onClick={edit}>
            Edit
          </button>
        </div>
      )}
      <p role="status">{message}</p>
      <footer>
        <Badge state={state} />
        {product && <span title="The server that queried the database, and when">{product.loaded}</span>}
      </footer>
    </article>
  )
}
