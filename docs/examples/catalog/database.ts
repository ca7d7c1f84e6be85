// The origin: one SQLite file that both servers open.
import { setTimeout as sleep } from 'node:timers/promises'
import Database from 'libsql'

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

/** SQLite answers too fast to watch, so reading products is slowed to the pace of a heavy query. */
const QUERY_MS = 600

const PRODUCTS = [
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

export function createDatabase(file: string): void {
  const db = new Database(file)
  db.exec(`
    pragma journal_mode = wal;
    create table product (
      id integer primary key, name text not null, note text not null, category text not null,
      cents integer not null, version integer not null
    )`)
  const insert = db.prepare(
    'insert into product (name, note, category, cents, version) values (?, ?, ?, ?, ?)',
  )
  // Versions start from the time, so a page that stays open while the example restarts sees them go up.
  for (const product of PRODUCTS) insert.run([...product, Date.now()])
  db.close()
}

export function openDatabase(file: string) {
  const db = new Database(file)
  db.exec('pragma busy_timeout = 2000')
  const selectCategories = db.prepare('select category from product group by category order by min(id)')
  const selectIds = db.prepare('select id from product where category = ? order by id')
  const select = db.prepare('select * from product where id in (select value from json_each(?))')
  const update = db.prepare(
    'update product set cents = ?, version = version + 1 where id = ? and version = ?',
  )
  return {
    categories: () => (selectCategories.all() as Pick<Row, 'category'>[]).map(({ category }) => category),
    idsIn: (category: string) => (selectIds.all(category) as Pick<Row, 'id'>[]).map(({ id }) => id),
    async products(ids: number[], signal: AbortSignal) {
      const rows = select.all(JSON.stringify(ids)) as Row[]
      await sleep(QUERY_MS, undefined, { signal })
      return rows
    },
    /** Changes nothing if the row is no longer at `version`. Returns the current price, if there is such a product. */
    setPrice(id: number, { cents, version }: Price): Price | undefined {
      update.run(cents, id, version)
      const [row] = select.all(JSON.stringify([id])) as Row[]
      return row && { cents: row.cents, version: row.version }
    },
    close: () => void db.close(),
  }
}
