import { locateServer } from '../../src/cli/server/locate.js'

/** Unpacks Redis once, before any test's clock runs, or stops the run with the command that installs it. */
export async function setup() {
  await locateServer()
}
