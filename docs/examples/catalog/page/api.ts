import { connect } from 'freshet-cache/client'
import type { Live, Product } from '../server.js'

/** Key and value types come from the server's handler. None of its code does. */
export const products = connect<Live>('/live').resource('product')

async function call(method: string, path: string, body?: object) {
  const response = await fetch(`/api/${path}`, {
    method,
    ...(body && { headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) }),
  })
  if (response.ok) return response
  const problem = (await response.json().catch(() => undefined)) as { message?: string } | undefined
  throw new Error(problem?.message ?? `The server answered ${response.status}.`)
}

export async function listProducts() {
  const list = (await (await call('GET', 'products')).json()) as { server: string; products: Product[] }
  // Plain JSON has no Dates. The live stream needs no such step.
  return { ...list, products: list.products.map((one) => ({ ...one, loadedAt: new Date(one.loadedAt) })) }
}

export const setPrice = (id: number, cents: number) => call('PUT', `products/${id}/price`, { cents })

export const invalidateCategory = (name: string) =>
  call('POST', `categories/${encodeURIComponent(name)}/invalidate`)
