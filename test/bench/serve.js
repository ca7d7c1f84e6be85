import { once } from 'node:events'
import { createServer } from 'node:http'
import { connect } from '../../dist/cjs/src/client/index.js'
import { expose, nodeHandler } from '../../dist/cjs/src/sse/index.js'
import { HOST } from './connect.js'

/** Serves a resource over SSE on a free loopback port, and gives a function that makes a client of it. */
export async function serve(resource) {
  const server = createServer(nodeHandler({ product: expose(resource, { authorize: () => true }) }))
  await once(server.listen(0, HOST), 'listening')
  return () => connect(`http://${HOST}:${server.address().port}/`)
}
