import { connect } from '../connect.js'
import { readMany } from './read-many.js'

const BATCH = 64

/** Joins the items of one tick into calls of `send`, which gives one result for each. */
function batched(send) {
  let waiting = []
  function flush() {
    const batch = waiting
    waiting = []
    if (batch.length === 0) return
    send(batch.map(({ item }) => item)).then(
      (results) => batch.forEach(({ resolve }, i) => resolve(results[i])),
      (error) => batch.forEach(({ reject }) => reject(error)),
    )
  }
  return (item) =>
    new Promise((resolve, reject) => {
      const length = waiting.push({ item, resolve, reject })
      if (length === 1) process.nextTick(flush)
      else if (length === BATCH) flush()
    })
}

/** Unprotected cache-aside: batched `MGET`, pipelined `SET` and JSON, with no local tier. */
export async function open(settings) {
  const { ports, prefix, keys, origin, freshMs } = settings
  // One command cannot span a cluster's slots, so there the client does the batching.
  const cluster = ports.length > 1
  const client = await connect(ports, { enableAutoPipelining: cluster })
  const name = (text) => `${prefix}:${text}`
  const parse = (json) => (json === null ? undefined : JSON.parse(json))
  const put = (target, { key, value }) => target.set(name(key), JSON.stringify(value), 'PX', freshMs)
  const drop = (target, text) => target.del(name(text))
  const each = (command) =>
    cluster
      ? (items) => Promise.all(items.map((item) => command(client, item)))
      : (items) => items.reduce(command, client.pipeline()).exec()
  const getAll = cluster
    ? each((target, text) => target.get(name(text)))
    : (texts) => client.mget(texts.map(name))
  const [getOne, putOne, dropOne] = [getAll, each(put), each(drop)].map(batched)
  return {
    async get(key) {
      const text = keys.text(key)
      const found = parse(await getOne(text))
      if (found !== undefined) return found
      const value = await origin.load(key)
      await putOne({ key: text, value })
      return value
    },
    getMany: readMany(settings, async (texts) => (await getAll(texts)).map(parse), each(put)),
    set: (key, value) => putOne({ key: keys.text(key), value }),
    invalidate: (key) => dropOne(keys.text(key)),
    close: () => client.disconnect(),
  }
}
