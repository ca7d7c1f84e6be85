import { lockAndPoll, redisKeyValue } from '../../../dist/src/cli/rehearse/baselines.js'
import { connect } from '../connect.js'

export async function open({ ports, prefix, origin, freshMs }) {
  const client = await connect(ports, { keyPrefix: `${prefix}:` })
  return {
    get: lockAndPoll(redisKeyValue(client), { load: origin.load, ttlMs: freshMs }),
    close: () => client.disconnect(),
  }
}
