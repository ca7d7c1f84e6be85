// Gives the example a schema, a publication and a slot of its own, and removes them. It changes nothing else.
import pg from 'pg'
import { PRODUCTS } from './catalog.js'

/** Tells the example's schema from another of the same name. */
const MARK = 'Made by the example of freshet-cache, which removes it.'

const INSPECT = `
  SELECT pg_try_advisory_lock(hashtext('freshet_example')) AS "isAlone",
    current_setting('server_version_num')::int >= 150000 AS "isRecent",
    current_setting('wal_level') = 'logical' AS "isLogical",
    obj_description(to_regnamespace('freshet_example'), 'pg_namespace') IS NOT DISTINCT FROM $1 AS "isLeftOver",
    EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = 'freshet_example') AS "hasSlot",
    EXISTS (SELECT FROM pg_publication WHERE puballtables) AS "publishesAll"`

// Versions start from the time, so a page that stays open while the example restarts sees them go up. The trigger
// raises them for writes from psql too. The full identity tells the feed a changed row's old category.
const CREATE = `
  CREATE SCHEMA freshet_example;
  COMMENT ON SCHEMA freshet_example IS '${MARK}';
  CREATE TABLE freshet_example.product (
    id serial PRIMARY KEY, name text NOT NULL, note text NOT NULL DEFAULT '', category text NOT NULL,
    cents int NOT NULL CHECK (cents >= 0), version float8 NOT NULL DEFAULT floor(extract(epoch FROM now()) * 1000));
  CREATE FUNCTION freshet_example.raise_version() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN NEW.version = OLD.version + 1; RETURN NEW; END';
  CREATE TRIGGER raise_version BEFORE UPDATE ON freshet_example.product
    FOR EACH ROW EXECUTE FUNCTION freshet_example.raise_version();
  ALTER TABLE freshet_example.product REPLICA IDENTITY FULL;
  CREATE PUBLICATION freshet_example FOR TABLE freshet_example.product`

const INSERT = 'INSERT INTO freshet_example.product (name, note, category, cents) VALUES ($1, $2, $3, $4)'

// A slot keeps WAL on disk, so it goes first. Its reader may take a moment to let go of it.
const DROP_SLOT = `
  SELECT pg_terminate_backend(active_pid, 5000), pg_drop_replication_slot(slot_name)
  FROM pg_replication_slots WHERE slot_name = 'freshet_example' AND database = current_database()`

// Without CASCADE, so that nothing is lost which somebody has built on the table.
const DROP = `
  DROP PUBLICATION IF EXISTS freshet_example;
  DROP TABLE IF EXISTS freshet_example.product;
  DROP FUNCTION IF EXISTS freshet_example.raise_version;
  DROP SCHEMA freshet_example`

type Found = Record<'isAlone' | 'isRecent' | 'isLogical' | 'isLeftOver' | 'hasSlot' | 'publishesAll', boolean>

function obstacleOf(found: Found): string | undefined {
  if (!found.isAlone) return 'The example is already running on this database.'
  if (!found.isRecent || !found.isLogical)
    return 'The example needs PostgreSQL 15 or later, with wal_level = logical.'
  if (found.hasSlot && !found.isLeftOver)
    return 'The server already has a replication slot named freshet_example.'
  if (found.publishesAll)
    return "A publication of all tables would send the example's table to its subscribers."
  return undefined
}

async function connect(connectionString: string): Promise<pg.Client> {
  const client = new pg.Client({ connectionString, connectionTimeoutMillis: 10_000 })
  await client.on('error', () => undefined).connect()
  return client
}

const drop = (client: pg.Client) => client.query(DROP_SLOT).then(() => client.query(DROP))

/** Gives the function that removes it all. If a run is killed before that, the next one does it. */
export async function createPostgresDatabase(url: string): Promise<() => Promise<void>> {
  /** Its lock lasts for as long as it is connected. */
  let client: pg.Client | undefined
  let isCreated = false

  async function remove(): Promise<void> {
    await client?.end()
    if (!isCreated) return
    // The server may have restarted since.
    const again = await connect(url)
    await drop(again).finally(() => again.end())
  }

  try {
    client = await connect(url)
    const found = (await client.query<Found>(INSPECT, [MARK])).rows[0]!
    const obstacle = obstacleOf(found)
    if (obstacle) throw new Error(obstacle)
    if (found.isLeftOver) await drop(client)
    await client.query(CREATE)
    isCreated = true
    for (const product of PRODUCTS) await client.query(INSERT, product)
    await client.query(`SELECT pg_create_logical_replication_slot('freshet_example', 'pgoutput')`)
    return remove
  } catch (cause) {
    await remove()
    const { message, code } = cause as NodeJS.ErrnoException
    const advice = 'To use a PostgreSQL of its own, run: npm run example -- --postgres'
    throw new Error(`The example cannot use DATABASE_URL: ${message || code}\n${advice}`, { cause })
  }
}
