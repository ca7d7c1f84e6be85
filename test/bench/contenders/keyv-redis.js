import KeyvRedis, { createCluster } from '@keyv/redis'
import { Keyv } from 'keyv'
import { HOST } from '../connect.js'

/** Keyv's own serializer also carries Buffers, which these rows lack, and is slower for it. */
export const PLAIN_JSON = { serialize: JSON.stringify, deserialize: JSON.parse }

/** The Redis tier of cacheable and cache-manager. node-redis pipelines by itself, and `client` has its options. */
export async function keyvRedis({ ports, prefix, stock, client }) {
  const rootNodes = ports.map((port) => ({ url: `redis://${HOST}:${port}` }))
  const single = client ? { ...rootNodes[0], ...client } : rootNodes[0].url
  const store = new KeyvRedis(rootNodes.length > 1 ? createCluster({ rootNodes }) : single)
  await store.getClient()
  return new Keyv({ store, namespace: prefix, useKeyPrefix: false, ...(!stock && PLAIN_JSON) })
}
