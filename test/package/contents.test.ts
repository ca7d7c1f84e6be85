import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { root } from './snippets.js'

test('the package has no screenshot, and none of its pages links to a file that it lacks', () => {
  const listing = execFileSync('npm', ['pack', '--dry-run', '--json', '--ignore-scripts'], { cwd: root })
  const paths: string[] = JSON.parse(String(listing))[0].files.map(({ path }) => path)
  const targets = paths
    .filter((path) => path.endsWith('.md'))
    .flatMap((page) =>
      [...readFileSync(join(root, page), 'utf8').matchAll(/\]\((?!https?:|#)([^)#]+)/g)].map(([, target]) =>
        join(dirname(page), target),
      ),
    )
  expect(targets.length).toBeGreaterThan(20)
  expect(targets.filter((target) => !paths.includes(target))).toEqual([])
  expect(paths.filter((path) => path.endsWith('.png'))).toEqual([])
})
