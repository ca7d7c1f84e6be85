// The origin: one SQLite file that both servers open.
import { setTimeout as sleep } from 'node:timers/promises'
import Database from 'libsql'
import { type Price, PRODUCTS, QUERY_MS, type Row } from './catalog.js'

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
