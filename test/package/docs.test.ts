import { existsSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { pagesIn, root, testSnippets } from './snippets.js'

const pages = pagesIn(root)

testSnippets(pages, 'snippets')

test.each(pages)('the links of $path lead somewhere', ({ path, text }) => {
  const targets = [...text.matchAll(/\]\((?!https?:|#)([^)#]+)/g)].map(([, target]) => target)
  expect(targets.filter((target) => !existsSync(join(root, dirname(path), target)))).toEqual([])
})

/** The anchors that GitHub gives to a page's headings. */
function anchorsOf(page: string) {
  const prose = readFileSync(join(root, page), 'utf8').replace(/^```.*?^```/gms, '')
  return [...prose.matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  )
}

const changelog = { path: 'CHANGELOG.md', text: readFileSync(join(root, 'CHANGELOG.md'), 'utf8') }

test.each([...pages, changelog])('the #anchors that $path links to are headings', ({ path, text }) => {
  const links = [...text.matchAll(/\]\((?!https?:)([^)#]*)#([^)]+)\)/g)]
  const dead = links.filter(
    ([, page, anchor]) => !anchorsOf(page ? join(dirname(path), page) : path).includes(anchor),
  )
  expect(dead.map(([link]) => link)).toEqual([])
})
