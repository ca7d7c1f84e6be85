// The shop that every contender serves: its tables, its queries and what a page is made of.

export const PRODUCTS = 10_000
const PER_CATEGORY = 20
const RELATED = [1013, 2027, 4051, 8101]

export const schemaOf = ({ sales }) => `
  CREATE TABLE product (
    id int PRIMARY KEY, category int NOT NULL, price int NOT NULL, version int NOT NULL, description text NOT NULL);
  INSERT INTO product SELECT id, id / ${PER_CATEGORY}, 100 + id % 900, 0, repeat(md5(id::text), 8)
    FROM generate_series(0, ${PRODUCTS - 1}) id;
  CREATE INDEX ON product (category);
  CREATE TABLE sale AS SELECT n % ${PRODUCTS} AS product, n % 7 AS quantity FROM generate_series(1, ${sales}) n;
  ANALYZE`

/** The page of each rank of popularity. The factor spreads the popular ones over the categories. */
export const pageAt = (rank) => (rank * 7919) % PRODUCTS

export const categoryOf = (id) => Math.floor(id / PER_CATEGORY)

/** A page shows its product, four related ones, and the price range of its category. */
export const productsOn = (page) => [page, ...RELATED.map((step) => (page + step) % PRODUCTS)]

export const pagesShowing = (id) => [
  ...Array.from({ length: PER_CATEGORY }, (_, n) => categoryOf(id) * PER_CATEGORY + n),
  ...RELATED.map((step) => (id - step + PRODUCTS) % PRODUCTS),
]

export async function compose(page, readProducts, readCategory) {
  const [products, category] = await Promise.all([
    readProducts(productsOn(page)),
    readCategory(categoryOf(page)),
  ])
  return { products, category }
}

/** `read(kind, text, ids)` and `write(text, id)` give the rows of a query. */
export function queriesOf({ read, write }) {
  const byId = (kind, text) => async (ids) =>
    new Map((await read(kind, text, ids)).map((row) => [row.id, row]))
  return {
    products: byId('products', 'SELECT * FROM product WHERE id = ANY($1)'),
    categories: byId(
      'categories',
      `SELECT category AS id, min(price), max(price), sum(version)::int AS version
      FROM product WHERE category = ANY($1) GROUP BY category`,
    ),
    bestsellers: () =>
      read(
        'bestsellers',
        'SELECT product FROM sale GROUP BY product ORDER BY sum(quantity) DESC, product LIMIT 10',
      ),
    raisePrice: async (id) =>
      (
        await write(
          'UPDATE product SET price = price + 1, version = version + 1 WHERE id = $1 RETURNING *',
          id,
        )
      )[0],
  }
}
