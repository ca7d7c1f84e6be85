import type { State } from 'freshet-cache/client'
import { useResource } from 'freshet-cache/react'
import { useState } from 'react'
import type { Product } from '../server.js'
import { products, setPrice } from './api.js'

const money = new Intl.NumberFormat('en', { style: 'currency', currency: 'EUR' })
const time = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' })

function describe(state: State<unknown>): string {
  switch (state._tag) {
    case 'Fresh':
      return 'Fresh'
    case 'Stale':
      return state.reason === 'disconnected' ? 'Stale, offline' : 'Stale'
    case 'Refreshing':
      return state.by === 'self' ? 'Refreshing' : 'Peer refreshing'
    case 'Expired':
      return state.error ? 'Unavailable' : 'Loading'
  }
}

export function Card({ listed, attempt }: { listed: Product; attempt: (work: Promise<unknown>) => void }) {
  // After a write the old price stays in place, greyed out by `state`, until the new one is loaded.
  const { value: product, state } = useResource(products, listed.id, { initial: listed, keepPrevious: true })
  const [editing, setEditing] = useState(false)

  const save = (form: FormData) => {
    attempt(setPrice(listed.id, Math.round(Number(form.get('price')) * 100)))
    setEditing(false)
  }

  return (
    <article
      className="card"
      data-state={state._tag}
      aria-label={listed.name}
      aria-busy={state._tag === 'Expired'}
    >
      <h3>{(product ?? listed).name}</h3>
      <p className="note">{(product ?? listed).note}</p>
      {editing && product ? (
        <form className="row" action={save} onKeyDown={({ key }) => key === 'Escape' && setEditing(false)}>
          <input
            name="price"
            aria-label="Price"
            type="number"
            min="0"
            max="10000"
            step="0.01"
            defaultValue={(product.cents / 100).toFixed(2)}
            required
            autoFocus
          />
          <button className="primary">Save</button>
        </form>
      ) : (
        <div className="row">
          <span className="price">{product ? money.format(product.cents / 100) : '–'}</span>
          <button disabled={!product} onClick={() => setEditing(true)}>
            Edit
          </button>
        </div>
      )}
      <footer>
        <span className="badge">{describe(state)}</span>
        {product && (
          <span title="The server that queried the database, and when">
            by {product.loadedBy} at {time.format(product.loadedAt)}
          </span>
        )}
      </footer>
    </article>
  )
}
