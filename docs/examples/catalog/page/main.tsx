import { StrictMode, useState } from 'react'
import { createRoot } from 'react-dom/client'
import { invalidateCategory, listProducts } from './api.js'
import { Card } from './card.js'

function Catalog({ server, products }: Awaited<ReturnType<typeof listProducts>>) {
  const [problem, setProblem] = useState<string>()
  const attempt = (work: Promise<unknown>) => {
    setProblem(undefined)
    work.catch((error: Error) => setProblem(error.message))
  }

  return (
    <main>
      <header>
        <div>
          <h1>Catalogue</h1>
          <p>
            Each card watches one cache key. Change a price here, and every page on either server follows.
          </p>
        </div>
        <span className="server">Server {server}</span>
      </header>
      {problem && <p role="alert">{problem}</p>}
      {[...Map.groupBy(products, ({ category }) => category)].map(([category, members]) => (
        <section key={category} aria-label={category}>
          <div className="row">
            <h2>{category}</h2>
            <button onClick={() => attempt(invalidateCategory(category))}>Invalidate category</button>
          </div>
          <div className="cards">
            {members.map((product) => (
              <Card key={product.id} listed={product} attempt={attempt} />
            ))}
          </div>
        </section>
      ))}
    </main>
  )
}

const root = createRoot(document.getElementById('root')!)
const page = await listProducts().then(
  (list) => <Catalog {...list} />,
  (error: Error) => <p role="alert">The catalogue did not load. {error.message}</p>,
)
root.render(<StrictMode>{page}</StrictMode>)
