// Every setting of `npm run bench:service`, with its reason. None may be chosen for the result that it gives.

/** The first is the one that is judged. One that `follows` changes only how writes arrive, so it has no stampede. */
export const CONTENDERS = {
  freshet: { name: 'Freshet', module: 'freshet' },
  follow: { name: 'Freshet with `follow`', module: 'freshet', follows: 'handlers' },
  tracked: { name: 'Freshet with tracked SQL', module: 'freshet', follows: 'tracked' },
  'by-table': { name: 'Freshet by whole tables', module: 'freshet', follows: 'tables' },
  bentocache: { name: 'bentocache', module: 'bentocache', isPeer: true },
  'cache-manager': { name: 'cache-manager', module: 'cache-manager', isPeer: true },
}

/** Each run has its own seed, which all contenders share. A figure is the median of the runs. */
export const RUNS = 3
export const SEED = 20_240_229

/** Redis is a network hop away. */
export const REDIS_DELAY_MS = 1
/** The default of `pg`, for each process. */
export const POOL_SIZE = 10
/** A visitor gives up after this long, and the request counts as failed. */
export const TIMEOUT_MS = 5000
/** One request in this many changes a price. */
export const WRITE_EVERY = 100
/** An answer is wrong if it lacks a write that was acknowledged this long before. */
export const GRACE_MS = 3000

/** Longer than a run, so that only a scenario makes values expire. */
export const FRESH_MS = 600_000
/** Every cache may serve an expired value while it refreshes, which is the peers' best defence. */
export const STALE_MS = 600_000

/** A database with time to spare, so that the caches' own cost shows. */
export const QUIET_FLEET = {
  processes: 4,
  rate: 300,
  arrivals: 'even',
  /** A fifth of the pages, so that all three tiers answer. */
  localEntries: 2000,
  /** The bestsellers are a real aggregate of this many rows. */
  sales: 200_000,
  warmUpRequests: 6000,
  /** The bestsellers expire during the run. */
  hotFreshMs: 8000,
  /** The peers have their defaults: no jitter, and bentocache announces each fill on its bus. */
  peers: { jitter: 0, announceFills: true },
}

/** A database that a fleet can overload. */
export const STAMPEDE_FLEET = {
  processes: 8,
  /** At 1 to 3 ms of CPU for a request, this leaves most of two cores free. */
  rate: 200,
  arrivals: 'random',
  /** Freshet's default. It holds the popular pages and their parts, so nothing is evicted. */
  localEntries: 10_000,
  /** Few, because this database is slow by sleeping and must leave the CPU to the others. */
  sales: 2000,
  /** Before each scenario but the cold start, every process reads this many of the most popular pages. */
  heldPages: 1000,
  /** The time set aside for that when values must expire at a set moment. It doubles if it is too short. */
  warmUpMs: 4000,
  /**
   * Neither peer has jitter, so they get Freshet's default by hand. Writes delete their keys, so bentocache
   * need not announce fills, which would expire the other processes' copies.
   */
  peers: { jitter: 0.1, announceFills: false },
  /**
   * A page with nothing cached costs about 90 ms, so the database can build about 110 a second. That is
   * several times what a warm fleet needs, and less than the 140 or so of a cold fleet's first second.
   */
  database: {
    /** Queries that it serves at once, for the whole fleet. The rest wait in order. */
    width: 10,
    /** Most of the cost of a small query is fixed, so batching pays for every contender. */
    queryMs: 20,
    productMs: 4,
    categoryMs: 20,
    /** Real times have a long tail. The same categories are slow for every contender. */
    slowCategoryEvery: 50,
    slowCategoryMs: 500,
    /** The hot key: a report that every request shows. */
    bestsellersMs: 1000,
  },
}

const NO_FAILURE = { figure: 'failed', must: 0 }
const NO_WRONG_ANSWER = { figure: 'wrong', must: 0 }
const HALF_THE_P99 = [NO_FAILURE, NO_WRONG_ANSWER, { figure: 'p99', against: 'peers', aim: 0.5 }]

/**
 * Each event comes at `atSecond`. The runs are as short as their events allow, so that all of them together
 * take under a quarter of an hour. A target with `against` bounds Freshet's figure,
 * or that of the contender `of`, divided by that one's.
 */
export const SCENARIOS = {
  quiet: {
    title: 'A quiet database',
    event: 'flush',
    seconds: 18,
    atSecond: 12,
    targets: [
      NO_FAILURE,
      NO_WRONG_ANSWER,
      ...['p99', 'cpuMs'].flatMap((figure) => [
        { figure, against: 'bentocache', must: 1 },
        { figure, against: 'cache-manager', aim: 1 },
      ]),
      { of: 'tracked', figure: 'wrong', must: 0 },
      { of: 'tracked', figure: 'queries', against: 'freshet', must: 1.2 },
      { of: 'tracked', figure: 'queries', against: 'by-table', must: 0.5 },
    ],
  },
  /** It comes first, so that its processes are new. Redis is empty too. */
  'cold-start': { title: 'Cold start', isCold: true, seconds: 8, atSecond: 0, targets: HALF_THE_P99 },
  /** Only held pages are read, so the database's time is that of the hot key and of the writes. */
  'hot-key': {
    title: 'A hot key expires',
    expires: 'hot',
    readsHeldOnly: true,
    seconds: 5,
    atSecond: 1,
    targets: [NO_FAILURE, NO_WRONG_ANSWER, { figure: 'busyMs', against: 'peers', must: 0.5 }],
  },
  /** Every held page and part expires at one moment. Readers of other pages wait among the refreshes. */
  'mass-expiry': { title: 'Mass expiry', expires: 'pages', seconds: 7, atSecond: 1, targets: HALF_THE_P99 },
  /** Only held pages are read, so a cache that keeps its copies has nearly nothing to load. */
  restart: {
    title: 'Redis restarts empty',
    event: 'restart',
    readsHeldOnly: true,
    seconds: 10,
    atSecond: 1,
    /** About what a supervisor takes to start it again. */
    downMs: 1000,
    targets: HALF_THE_P99,
  },
}
