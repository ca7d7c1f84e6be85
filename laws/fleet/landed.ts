/** Guarantees whose laws are written, and are judged once the product gives them. */
export const LANDED = { writesEndBackoff: false }
