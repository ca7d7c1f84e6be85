import { connect } from 'freshet-cache/client'
import type { Category, Price, Product } from '../catalog.js'
import type { Live } from '../server.js'

/** The key and value types come from the server's handler. None of its code is imported. */
const client = connect<Live>('/live')
export const categories = client.resource('categories')
export const products = client.resource('product')
export const priceRanges = client.resource('priceRange')

const TIMEOUT_MS = 10_000

/** Rejects with a message that can be shown. A conflict is an answer, and not an error. */
async function call<A>(method: string, path: string, body?: object) {
  const response = await fetch(`/api/${path}`, {
    method,
    signal: AbortSignal.timeout(TIMEOUT_MS),
    ...(body && { headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) }),
  }).catch(() => {
    throw new Error('The server did not answer.')
  })
  const answer = (await response.json().catch(() => undefined)) as (A & { message?: string }) | undefined
  const conflict = response.status === 409
  if (answer && (response.ok || conflict)) return { ...answer, conflict }
  throw new Error(answer?.message ?? 'The server is not available.')
}

export interface Listing {
  server: string
  database: 'SQLite' | 'PostgreSQL'
  categories: Category[]
  products: Product[]
}

export const getCatalog = () => call<Listing>('GET', 'catalog')

/** `change.version` is the version that the user saw. The answer has the price that the database has now. */
export const setPrice = (id: number, change: Price) =>
  call<{ price: Price; delayed: boolean }>('PUT', `products/${id}/price`, change)

export const invalidateCategory = (name: string) =>
  call<{ delayed: boolean }>('POST', `categories/${encodeURIComponent(name)}/invalidate`)
