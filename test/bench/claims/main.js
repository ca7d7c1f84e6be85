// Checks each row of the README's comparison with two real processes of each cache, and fails if the table disagrees.
import { fork } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { cleanUpFile } from '../../support/cleanup.js'
import { connect, startProxy, startRedis } from '../../support/index.js'
import { CACHES } from './caches.js'

const old = { key: 'k', value: 'old' }
const changed = { key: 'k', value: 'new' }

const CLAIMS = {
  async 'One load for concurrent reads in a process'(a) {
    await Promise.all(Array.from({ length: 20 }, () => a.get({ ...old, loadMs: 200 })))
    return (await a.loads()) === 1
  },
  async 'One load across processes'(a, b) {
    await Promise.all([a, b].map((each) => each.get({ ...old, loadMs: 500 })))
    return (await a.loads()) + (await b.loads()) === 1
  },
  async 'A load that a write overtook is not stored'(a, b) {
    const slow = a.get({ ...old, loadMs: 500 })
    await sleep(200)
    await b.invalidate('k')
    await slow
    await sleep(200)
    return (await b.get(changed)) === 'new'
  },
  async 'Other processes follow an invalidation'(a, b) {
    for (const each of [a, b]) await each.get(old)
    await a.invalidate('k')
    await sleep(500)
    return (await b.get(changed)) === 'new'
  },
  async 'They do so within 3 s if its message is lost'(a, b, linkOfB) {
    for (const each of [a, b]) await each.get(old)
    await sleep(200)
    linkOfB.dropMessages()
    await a.invalidate('k')
    await sleep(3000)
    return (await b.get(changed)) === 'new'
  },
  async 'A write reaches the values built from it'(a) {
    await a.get({ key: 'page', part: old })
    await a.invalidate('k')
    return (await a.get({ key: 'page', part: changed })) === 'new'
  },
  async 'The old value is served during a refresh'(a) {
    await a.get({ ...old, freshMs: 200 })
    await sleep(400)
    const served = await a.get({ ...changed, freshMs: 200, loadMs: 300 })
    return served === 'old' && (await sleep(100).then(a.loads)) === 2
  },
  async Tags(a) {
    await a.get({ ...old, tags: ['t'] })
    await sleep(10)
    await a.invalidateTag('t')
    await sleep(10)
    await a.get({ ...changed, tags: ['t'] })
    await sleep(100)
    return (await a.get({ ...changed, tags: ['t'] })) === 'new'
  },
}

async function startProcess(name, port) {
  const child = fork(new URL('process.js', import.meta.url), [name, String(port)], { execArgv: [] })
  const waiting = []
  const next = () => new Promise((resolve) => waiting.push(resolve))
  child.on('message', ({ id, result }) => waiting[id](result))
  child.on('exit', (code) => code && process.exit(code))
  await next()
  const call = (name) => (argument) => (child.send({ id: waiting.length, name, argument }), next())
  const calls = ['get', 'invalidate', 'invalidateTag', 'loads'].map((name) => [name, call(name)])
  return { ...Object.fromEntries(calls), stop: () => child.disconnect() }
}

const readme = readFileSync(new URL('../../../README.md', import.meta.url), 'utf8').replace(/ +/g, ' ')
const server = await startRedis()
console.log(`| | ${Object.keys(CACHES).join(' | ')} |`)
for (const [claim, holds] of Object.entries(CLAIMS)) {
  const answers = []
  for (const name of Object.keys(CACHES)) {
    await connect(server).flushall()
    const link = await startProxy(server)
    const processes = await Promise.all([server, link].map(({ port }) => startProcess(name, port)))
    // The buses subscribe in the background.
    await sleep(300)
    answers.push((await holds(...processes, link)) ? 'yes' : 'no')
    for (const { stop } of processes) stop()
  }
  const row = `| ${claim} | ${answers.join(' | ')} |`
  if (!readme.includes(row)) process.exitCode = 1
  console.log(row, readme.includes(row) ? '' : ' The README disagrees.')
}
await cleanUpFile()
