// A script that Redis has lost is sent again, behind any that were sent after it.
import { expect, test } from 'vitest'
import { connect, startRedis } from '../support/index.js'
import { Database, openShop } from './shop.js'

test.for(['invalidate', 'markStale'] as const)(
  'a set that reaches Redis after a later %s does not bring its value back',
  async (write) => {
    const server = await startRedis()
    const client = connect(server)
    const { prices } = openShop(client, new Database(), { staleFor: '1m' })
    await prices.set('warm', 1)
    await prices[write]('warm')
    await client.script('FLUSH')
    // Only this write's script is loaded again.
    await prices[write]('warm')

    await Promise.all([prices.set('tea', 1), prices[write]('tea')])
    // Had the two run in order, the set's commit would have been refused.
    expect(await client.get('shop:price:tea')).toContain('{1:v')
    const elsewhere = openShop(connect(server), new Database(), { staleFor: '1m' })
    expect([await prices.get('tea'), await elsewhere.prices.get('tea')]).toEqual([100, 100])
  },
)
