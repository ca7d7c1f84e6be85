// What a server needs from the cache and the database. on-sqlite.ts and on-postgres.ts each provide it.
import type { Resource } from 'freshet-cache'

export interface Row {
  id: number
  name: string
  note: string
  category: string
  cents: number
  /** Goes up with each change, so that a save from an outdated form can be refused. */
  version: number
}

export type Price = Pick<Row, 'cents' | 'version'>

export interface Product extends Row {
  /** Such as "by A at 09:30:00". An audit skips it, since it differs with every load. A name alone would look wrong. */
  loaded: string
}

export const loadedNow = (server: string): string =>
  `by ${server} at ${new Date().toLocaleTimeString('en-GB')}`

export interface Category {
  name: string
  ids: readonly number[]
}

export interface Catalog {
  categories: Resource<'all', Category[]>
  products: Resource<number, Product | undefined>
  priceRanges: Resource<string, { lowest: number; highest: number } | undefined>
  /**
   * Changes nothing if the row is no longer at `change.version`. Gives the current price, if there is such a product.
   * It is `delayed` if the cache does not have the change yet.
   */
  setPrice(id: number, change: Price): Promise<{ price: Price; delayed: boolean } | undefined>
  invalidateCategory?(name: string): Promise<{ delayed: boolean }>
  /** Closes the cache too. */
  close(): Promise<void>
}

export interface Server {
  name: string
  log: (text: string) => void
}

/** The databases answer too fast to watch, so reading products is slowed to the pace of a heavy query. */
export const QUERY_MS = 600

export const PRODUCTS = [
  ['Yirgacheffe', 'Jasmine, lemon, 250 g', 'Coffee', 1650],
  ['Huila', 'Red apple, caramel, 250 g', 'Coffee', 1400],
  ['Nyeri', 'Blackcurrant, 250 g', 'Coffee', 1825],
  ['House espresso', 'Cocoa, hazelnut, 1 kg', 'Coffee', 3800],
  ['Sencha', 'Steamed green, 100 g', 'Tea', 1200],
  ['Darjeeling', 'First flush, 100 g', 'Tea', 1975],
  ['Dong Ding', 'Roasted oolong, 100 g', 'Tea', 2200],
  ['Rooibos', 'No caffeine, 200 g', 'Tea', 850],
  ['Gooseneck kettle', 'Steel, 0.9 l', 'Equipment', 6900],
  ['Hand grinder', 'Conical burrs', 'Equipment', 11900],
  ['Dripper', 'Porcelain, two cups', 'Equipment', 2400],
  ['Scale', 'With timer, 0.1 g', 'Equipment', 4500],
]
