import { expect, test } from 'vitest'
import { doctor as runDoctor } from '../../src/cli/doctor/command.js'
import { NEEDED } from '../../src/cli/doctor/permissions.js'
import { version } from '../../src/cli/doctor/server.js'
import { expectEveryFeature } from '../outages/features.js'
import { Database, openShop } from '../outages/shop.js'
import { connect, startCluster, startProxy, startRedis, startShardedEndpoint } from '../support/index.js'
import { run } from './run.js'

const sound = ['--maxmemory', '50mb', '--maxmemory-policy', 'allkeys-lru']
const login = (url: string, user: string) => url.replace('//', `//${user}@`)

const doctor = (url: string, prefix: string, cluster = false) =>
  runDoctor({ url, prefix, cluster, keyPrefix: undefined })

/** The checks that are not `ok`, by name. */
async function remarks(url: string, prefix = 'shop', cluster = false) {
  const { data } = await doctor(url, prefix, cluster)
  const { checks } = data as { checks: { check: string; status: string; advice?: string }[] }
  return Object.fromEntries(
    checks.filter(({ status }) => status !== 'ok').map((found) => [found.check, found]),
  )
}

test('a sound server passes every check, and is left with no record', async () => {
  const server = await startRedis(sound)
  const { code, stdout } = await run(['doctor', server.url, '--json'])
  expect(code).toBe(0)
  expect(JSON.parse(stdout).checks.map(({ status }: { status: string }) => status)).toEqual(
    Array(11).fill('ok'),
  )
  const admin = connect(server)
  expect(await admin.keys('freshet:[^:]*')).toEqual([])
  for (const key of await admin.keys('*')) expect(await admin.pttl(key)).toBeGreaterThan(0)
  expect(await admin.info('everything')).not.toMatch(/cmdstat_config\|set/)
})

test('the round trip fails where notices are dropped, although the ACL allows them', async () => {
  const proxy = await startProxy(await startRedis(sound))
  proxy.dropMessages()
  expect(await remarks(proxy.url)).toEqual({
    'round trip': expect.objectContaining({ status: 'fail', detail: expect.stringContaining('notice') }),
  })
})

test('the round trip fails where scripts may not read the time', async () => {
  const { url } = await startRedis([...sound, '--rename-command', 'TIME', ''])
  expect((await remarks(url))['round trip']).toMatchObject({ status: 'fail' })
})

test('a node of a Cluster fails with the advice to use the Cluster, which passes', async () => {
  const { url } = (await startCluster()).primaries[0]!
  expect((await remarks(url))['round trip']).toMatchObject({
    status: 'fail',
    advice: expect.stringMatching(/`Cluster`.*--cluster/),
  })
  expect(await remarks(url, 'shop', true)).not.toHaveProperty('round trip')
})

test('a single endpoint that refuses keys of several slots passes', async () => {
  expect(await remarks((await startShardedEndpoint()).url)).not.toHaveProperty('round trip')
})

test('noeviction at a limit fails with the reason and the remedy, and no password is printed', async () => {
  const server = await startRedis(['--maxmemory', '50mb', '--requirepass', 'p@ss/secret'])
  const { code, stdout, stderr } = await run(['doctor', login(server.url, ':p%40ss%2Fsecret')])
  expect(code).toBe(1)
  expect(stdout).toMatch(/fail +policy +noeviction/)
  expect(stdout).toMatch(/refuse.*allkeys-lru/)
  expect(stdout + stderr).not.toContain('secret')
})

test('a server that cannot be reached exits with 3', async () => {
  const server = await startRedis()
  await server.kill()
  const { code, stderr } = await run(['doctor', login(server.url, ':secret')])
  expect(code).toBe(3)
  expect(stderr).toContain('ECONNREFUSED')
  expect(stderr).not.toContain('secret')
})

test.for([
  { args: ['--requirepass', 'right'], user: ':secret', path: '', says: /WRONGPASS/ },
  { args: ['--requirepass', 'right'], user: '', path: '', says: /NOAUTH/ },
  { args: [], user: '', path: '/99', says: /DB index/ },
  {
    args: ['--rename-command', 'AUTH', '', '--rename-command', 'HELLO', ''],
    user: ':secret',
    path: '',
    says: /unknown/,
  },
])('a login that fails says $says and not the password', async ({ args, user, path, says }) => {
  const { url } = await startRedis(args)
  const message = await doctor((user ? login(url, user) : url) + path, 'shop').catch(String)
  expect(message).toMatch(says)
  expect(message).not.toContain('secret')
})

test('a frozen server is given up on', async () => {
  const server = await startRedis()
  server.freeze()
  await expect(doctor(server.url, 'shop')).rejects.toThrow(/Cannot use .*timed out/)
})

test('a service that forbids CONFIG and INFO has those checks skipped, and passes', async () => {
  const noConfig = [...sound, '--rename-command', 'CONFIG', '']
  expect(await remarks((await startRedis(noConfig)).url)).toEqual({
    buffers: expect.objectContaining({ status: 'skipped' }),
  })
  const { url } = await startRedis([...noConfig, '--rename-command', 'INFO', ''])
  expect(Object.values(await remarks(url)).map(({ status }) => status)).toEqual(Array(6).fill('skipped'))
  expect((await doctor(url, 'shop')).ok).toBe(true)
})

test('it warns of no memory limit, evictions, small buffers and distance, and fails a replica', async () => {
  const server = await startRedis(sound)
  const admin = connect(server)
  await admin.set('a', 1)
  await admin.config('SET', 'maxmemory', 1)
  await admin.config('SET', 'maxmemory', 0)
  await admin.config('SET', 'client-output-buffer-limit', 'pubsub 1mb 0 0')
  const primary = await startRedis()
  await admin.replicaof(primary.host, primary.port)
  const proxy = await startProxy(server)
  proxy.delay(25)
  const warned = { status: 'warn' }
  expect(await remarks(proxy.url)).toMatchObject({
    maxmemory: warned,
    evictions: warned,
    buffers: warned,
    latency: warned,
    role: { status: 'fail' },
  })
})

test('old versions are told apart from tested ones', () => {
  const statuses = ['4.0.14', '6.2.7', '10.0.0'].map((redis_version) => version({ redis_version }).status)
  expect(statuses).toEqual(['fail', 'warn', 'ok'])
})

test('following its advice gives a user with no rights all that a cache needs', async () => {
  const server = await startRedis(sound)
  const admin = connect(server)
  await admin.acl('SETUSER', 'app', 'on', '>secret', 'resetchannels', '+info')
  const url = login(server.url, 'app:secret')
  for (const check of ['scripts', 'scripts', 'channels']) {
    const { status, advice } = (await remarks(url))[check]!
    expect(status).toBe('fail')
    await admin.acl('SETUSER', 'app', ...advice!.split('<user> ')[1]!.split(' '))
  }
  expect(Object.keys(await remarks(url))).toEqual(['buffers'])
  expect(await remarks(url, 'other')).toMatchObject({
    scripts: { status: 'fail' },
    channels: { status: 'fail' },
  })

  const database = new Database()
  const open = () => openShop(connect(server, { username: 'app', password: 'secret' }), database)
  await expectEveryFeature(open(), open(), database)
})

test('with --key-prefix it asks about the keys that the client uses, and its advice is enough', async () => {
  const server = await startRedis(sound)
  const admin = connect(server)
  await admin.acl('SETUSER', 'app', 'on', '>secret', 'resetchannels', '~shop:*', '&shop:*', '+@all')
  const check = () =>
    run(['doctor', login(server.url, 'app:secret'), '--prefix', 'shop', '--key-prefix', 'eu:'])
  const before = await check()
  expect(before).toMatchObject({ code: 1, stdout: expect.stringMatching(/fail +scripts/) })

  await admin.acl('SETUSER', 'app', 'resetkeys', .../<user> (.*)/.exec(before.stdout)![1]!.split(' '))
  expect(await check()).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/ok +scripts .* eu:shop:\*\n +ok +channels .* shop:\*/),
  })
  const database = new Database()
  const open = () =>
    openShop(connect(server, { username: 'app', password: 'secret', keyPrefix: 'eu:' }), database)
  await expectEveryFeature(open(), open(), database)
})

test('it asks about the commands that the store sends or its scripts call, and about no others', async () => {
  const modules = import.meta.glob('../../src/redis/scripts/*.ts', { eager: true })
  const lua = Object.values(modules).flatMap((module) => Object.values(module as object))
  const called = [...lua.join().matchAll(/(?:call|try|run)\('([A-Z]+)'/g)].map(([, name]) => name)

  const server = await startRedis()
  const admin = connect(server)
  const [database, ...clients] = [new Database(), connect(server), connect(server)] as const
  await Promise.all(clients.map((client) => client.ping()))
  await admin.config('RESETSTAT')
  await expectEveryFeature(openShop(clients[0], database), openShop(clients[1], database), database)
  const stats = await admin.info('commandstats')
  const sent = [...stats.matchAll(/cmdstat_(\w+)/g)].map(([, name]) => name!.toUpperCase())

  // The `channels` check has pub/sub. The rest are this test's own, or a cache works without them.
  const elsewhere = ['PUBLISH', 'SUBSCRIBE', 'CONFIG', 'INFO', 'HELLO', 'CLIENT', 'PING']
  const used = new Set([...called, ...sent].filter((name) => !elsewhere.includes(name!)))
  expect(NEEDED.map(([name]) => name).sort()).toEqual([...used].sort())
})

test('on a Cluster too, following its advice gives a user all that a cache needs', async () => {
  const cluster = await startCluster()
  const followAdvice = async ({ admin, url }: (typeof cluster.primaries)[number]) => {
    await admin.acl('SETUSER', 'app', 'on', '>secret', 'resetchannels', '+info')
    for (const check of ['scripts', 'scripts', 'channels']) {
      const { advice } = (await remarks(login(url, 'app:secret'), 'shop', true))[check]!
      await admin.acl('SETUSER', 'app', ...advice!.split('<user> ')[1]!.split(' '))
    }
  }
  await Promise.all(cluster.primaries.map(followAdvice))
  const database = new Database()
  const redisOptions = { username: 'app', password: 'secret' }
  const open = () => openShop(cluster.connect({ redisOptions }), database)
  const denials = () =>
    Promise.all(cluster.primaries.map(async ({ admin }) => (await admin.acl('LOG', 100)) as unknown[]))
  await Promise.all(cluster.primaries.map(({ admin }) => admin.acl('LOG', 'RESET')))
  await expectEveryFeature(open(), open(), database)
  // ioredis tries to name its connections, and works without.
  const denied = (await denials()).flat().map((entry) => /,object,([^,]*)/.exec(String(entry))![1])
  expect(denied.filter((name) => !name!.startsWith('client|'))).toEqual([])
})
