export {
  type FailoverOptions,
  type FleetOptions,
  type SimulatedFleet,
  type SimulatedProcess,
  simulatedFleet,
} from './fleet.js'
export { type VirtualClock, virtualClock } from './virtual-clock.js'
