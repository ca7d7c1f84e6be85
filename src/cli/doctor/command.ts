import type { ClusterTarget } from '../cache.js'
import { connectOnce } from '../connection.js'
import type { Outcome } from '../outcome.js'
import { checkPrefix } from '../flags.js'
import { table } from '../table.js'
import { offSwitch } from './off-switch.js'
import { channels, scripts } from './permissions.js'
import { roundTrip } from './round-trip.js'
import * as server from './server.js'

/** Checks that a server suits Freshet. It writes only keys of its own. It passes unless a check fails. */
export async function doctor(target: ClusterTarget): Promise<Outcome> {
  const { url, prefix, keyPrefix = '' } = target
  checkPrefix(prefix)
  const client = await connectOnce(url)
  try {
    const info = await server.readInfo(client)
    const findings = {
      version: server.version(info),
      role: server.role(info),
      latency: await server.latency(client),
      maxmemory: server.maxmemory(info),
      policy: server.policy(info),
      evictions: server.evictions(info),
      buffers: await server.pubsubBuffer(client),
      scripts: await scripts(client, keyPrefix + prefix, info.cluster_enabled === '1'),
      channels: await channels(client, keyPrefix + prefix, prefix),
      'round trip': await roundTrip(target),
      caching: await offSwitch(target),
    }
    const checks = Object.entries(findings).map(([check, finding]) => ({ check, ...finding }))
    const { host } = new URL(url)
    const rows = checks.map(({ status, check, detail }) => [status, check, detail])
    const remarks = checks.flatMap(({ check, advice }) => (advice === undefined ? [] : `${check}: ${advice}`))
    return {
      ok: checks.every(({ status }) => status !== 'fail'),
      data: { server: host, checks },
      text: [`${host}\n${table(rows)}`, ...remarks].join('\n\n'),
    }
  } finally {
    client.disconnect()
  }
}
