// A host in a process of its own. Its argument is the URL of the server that the rehearsal started.
import type { ChildProcess } from 'node:child_process'
import { Redis } from 'ioredis'
import { redisStore } from '../../redis/index.js'
import { redisKeyValue } from './baselines.js'
import { exchangeCalls } from './calls.js'
import { createHost } from './host.js'
import type { Row } from './origin.js'

const url = process.argv[2]
if (url === undefined) throw new Error('This file is started by `freshet-cache rehearse`.')

// Some scenarios stop the server on purpose.
const client = new Redis(url).on('error', () => undefined)
const host = createHost({ store: redisStore(client), keyValue: redisKeyValue(client) }, (key) =>
  call('load', key),
)
const call = exchangeCalls<{ load(key: string): Promise<Row> }>(process as unknown as ChildProcess, {
  ...host,
})

process.on('disconnect', () => process.exit())
