// The examples in the manual of 0.2.0 compile against this release, and print what they promised.
import { pagesIn, testSnippets } from '../package/snippets.js'
import { checkout } from './release.js'

testSnippets(pagesIn(checkout), 'snippets-0.2.0')
