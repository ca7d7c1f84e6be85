/** Guarantees whose laws are written, and are judged once the product gives them. */
export const LANDED = {
  laterWitness: false,
  survivesRestart: false,
  reloadedParts: false,
  writesEndBackoff: false,
  timelyLoader: false,
}
