import { useResource } from 'freshet-cache/react'
import { StrictMode } from 'react'
import { createRoot } from 'react-dom/client'
import { categories, getCatalog, type Listing } from './api.js'
import { CategorySection } from './category.js'

function Catalog({ listing }: { listing: Listing }) {
  const { value: shown = listing.categories } = useResource(categories, 'all', { keepPrevious: true })
  return (
    <main>
      <header>
        <div>
          <h1>Catalogue</h1>
          <p>
            Change a price{listing.database === 'PostgreSQL' && ', here or in psql'}. Every open page follows,
            on either server, and so does the price range.
          </p>
        </div>
        <span className="server">Server {listing.server}</span>
      </header>
      {shown.map((category) => (
        <CategorySection key={category.name} {...category} listing={listing} />
      ))}
    </main>
  )
}

const root = createRoot(document.getElementById('root')!)

const RETRY_MS = 3000

async function load() {
  const page = await getCatalog().then(
    (listing) => <Catalog listing={listing} />,
    (error: Error) => {
      setTimeout(() => void load(), RETRY_MS)
      return (
        <main>
          <p role="alert">The catalogue did not load. {error.message} Trying again…</p>
        </main>
      )
    },
  )
  root.render(<StrictMode>{page}</StrictMode>)
}

root.render(<main>Loading the catalogue…</main>)
await load()
