import { useResource } from 'freshet-cache/react'
import { useEffect, useState } from 'react'
import type { Category } from '../catalog.js'
import { invalidateCategory, type Listing, priceRanges } from './api.js'
import { Badge } from './badge.js'
import { Card, NewCard } from './card.js'
import { formatCents } from './money.js'

/** How long a problem is still shown once the category is fresh. */
const PROBLEM_MS = 4000

function PriceRange({ category }: { category: string }) {
  const { value: range, state, error } = useResource(priceRanges, category, { keepPrevious: true })
  const missing = error ? 'Price range unavailable' : state._tag === 'Expired' ? 'Loading…' : 'No products'
  return (
    <p className="range" aria-busy={state._tag === 'Expired'}>
      {range ? `${formatCents(range.lowest)} to ${formatCents(range.highest)}` : missing}
      {range && state._tag === 'Stale' && <Badge state={state} />}
    </p>
  )
}

export function CategorySection({ name, ids, listing }: Category & { listing: Listing }) {
  const [pending, setPending] = useState(false)
  const [problem, setProblem] = useState('')

  // A fresh value shows that the server and Redis can be reached.
  const isFresh = useResource(priceRanges, name).state._tag === 'Fresh'
  useEffect(() => {
    if (!problem || !isFresh) return
    const timer = setTimeout(setProblem, PROBLEM_MS, '')
    return () => clearTimeout(timer)
  }, [problem, isFresh])

  async function invalidate() {
    if (pending) return
    setPending(true)
    setProblem('')
    try {
      const { delayed } = await invalidateCategory(name)
      if (delayed) setProblem('Redis is unavailable. Other pages will reload this category when it is back.')
    } catch (error) {
      setProblem(`${(error as Error).message} Try again.`)
    } finally {
      setPending(false)
    }
  }

  return (
    <section aria-label={name}>
      <div className="row">
        <div>
          <h2>{name}</h2>
          <PriceRange category={name} />
        </div>
        {listing.database === 'SQLite' && (
          <button aria-disabled={pending} onClick={() => void invalidate()}>
            Invalidate {name}
          </button>
        )}
      </div>
      <p role="alert">{problem}</p>
      <div className="cards">
        {ids.map((id) => {
          const listed = listing.products.find((product) => product.id === id)
          return listed ? <Card key={id} listed={listed} /> : <NewCard key={id} id={id} />
        })}
      </div>
    </section>
  )
}
