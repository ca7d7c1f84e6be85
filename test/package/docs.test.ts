import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { pagesIn, root, testSnippets } from './snippets.js'

const pages = pagesIn(root)

testSnippets(pages, 'snippets')

test.each(pages)('the links of $path lead somewhere', ({ path, text }) => {
  const targets = [...text.matchAll(/\]\((?!https?:|#)([^)#]+)/g)].map(([, target]) => target)
  expect(targets.filter((target) => !existsSync(join(root, dirname(path), target)))).toEqual([])
})
