// The script of the test site. Tests reach these names through `page.evaluate`.
import * as React from 'react'
import { createRoot } from 'react-dom/client'
import { connect } from '../../src/client/index.js'
import { useResource } from '../../src/react/index.js'

/** Watches a key. `states` has every state so far. */
function watch(key, options) {
  const client = connect('/live', options)
  const states = []
  client
    .resource('item')
    .state$(key)
    .subscribe((state) => states.push({ ...state, error: state.error?._tag }))
  Object.assign(window, { client, states })
}

const render = (element) => createRoot(document.querySelector('main')).render(element)

Object.assign(window, { React, connect, useResource, watch, render })
