// Packs the package, and installs the tarball in the projects that the tests share.
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createProject, manifest, root, run } from './project.js'

/** Those of the named packages that the checkout has, at its versions. */
const asInCheckout = (names: string[]) =>
  names
    .filter((name) => name in manifest.devDependencies)
    .map((name) => `${name}@${manifest.devDependencies[name]}`)

const optionalPeers = Object.keys(manifest.peerDependenciesMeta)
const common = [
  ...asInCheckout([...optionalPeers, ...optionalPeers.map((name) => `@types/${name}`), 'zod']),
  'ts-jest@29.4.16',
  'ts-node@10.9.2',
]

const PROJECTS = {
  bare: [],
  older: [
    ...common,
    'typescript@5.0.4',
    'jest@29.7.0',
    '@types/jest@29',
    '@types/node@20.17.28',
    'ioredis@5',
  ],
  newer: [
    ...common,
    ...asInCheckout(['@types/node']),
    'typescript@5.9.3',
    'typescript6@npm:typescript@6.0.3',
    'jest@30.5.2',
    '@types/jest@30',
  ],
}

export async function setup({ provide }) {
  const home = await mkdtemp(join(tmpdir(), 'freshet-toolchains-'))
  const remove = () => rm(home, { recursive: true, force: true })
  const packed = await run(root, 'npm', 'pack', '--silent', '--ignore-scripts', '--pack-destination', home)
  const tarball = join(home, packed.split('\n').at(-1)!)
  provide('home', home)
  provide('tarball', tarball)
  const outcomes = await Promise.allSettled(
    Object.entries(PROJECTS).map(async ([name, packages]) =>
      provide(name, await createProject(join(home, name), [tarball, ...packages])),
    ),
  )
  const failure = outcomes.find((outcome) => outcome.status === 'rejected')
  if (!failure) return remove
  await remove()
  throw failure.reason
}
