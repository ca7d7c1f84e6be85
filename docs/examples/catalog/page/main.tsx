import { StrictMode } from 'react'
import { createRoot } from 'react-dom/client'
import { getCatalog } from './api.js'
import { CategorySection } from './category.js'

function Catalog({ server, categories }: Awaited<ReturnType<typeof getCatalog>>) {
  return (
    <main>
      <header>
        <div>
          <h1>Catalogue</h1>
          <p>Change a price. Every open page follows, on either server, and so does the price range.</p>
        </div>
        <span className="server">Server {server}</span>
      </header>
      {categories.map((category) => (
        <CategorySection key={category.name} {...category} />
      ))}
    </main>
  )
}

const root = createRoot(document.getElementById('root')!)

async function load() {
  root.render(<main>Loading the catalogue…</main>)
  const page = await getCatalog().then(
    (catalog) => <Catalog {...catalog} />,
    (error: Error) => (
      <main>
        <p role="alert">The catalogue did not load. {error.message}</p>
        <button autoFocus onClick={() => void load()}>
          Try again
        </button>
      </main>
    ),
  )
  root.render(<StrictMode>{page}</StrictMode>)
}

await load()
