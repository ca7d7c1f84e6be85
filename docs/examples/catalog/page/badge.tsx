import type { State } from 'freshet-cache/client'

function describe(state: State<unknown>): string {
  switch (state._tag) {
    case 'Fresh':
      return 'Fresh'
    case 'Stale':
      return state.reason === 'disconnected' ? 'Stale, offline' : 'Stale'
    case 'Refreshing':
      return state.by === 'self' ? 'Refreshing' : 'Peer refreshing'
    case 'Expired':
      return state.error ? 'Unavailable' : 'Loading'
  }
}

export const Badge = ({ state }: { state: State<unknown> }) => (
  <span className="badge" data-state={state._tag}>
    {describe(state)}
  </span>
)
