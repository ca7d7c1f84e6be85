/**
 * Opens a contender that stores JSON, for rows whose `body` is bytes. It stores base64, which is shorter and
 * faster than a Buffer's own JSON, and its readers get bytes again.
 */
export async function openWithBase64(contender, settings) {
  async function load(key) {
    const { id, body } = await settings.origin.load(key)
    return { id, body: body.toString('base64') }
  }
  const cache = await contender.open({ ...settings, origin: { load } })
  return {
    async get(key) {
      const { id, body } = await cache.get(key)
      return { id, body: Buffer.from(body, 'base64') }
    },
    close: () => cache.close(),
  }
}
