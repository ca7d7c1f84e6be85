// The process in which one contender does one cell. A workload's `start` gives the methods to call on it.
import { profileNext } from './profile.js'
import { createRig } from './rig.js'

const methods = {
  profileNext,
  async start(job) {
    const { start } = await import(`./workloads/${job.workload}.js`)
    Object.assign(methods, await start(await createRig(job)))
  },
}

async function answer({ method, argument }) {
  try {
    process.send({ result: await methods[method](argument) })
  } catch (error) {
    process.send({ error: error.code === 'ERR_ASSERTION' ? error.message.slice(0, 1000) : error.stack })
  }
}

process.on('message', (message) => void answer(message))
process.on('disconnect', () => process.exit())
