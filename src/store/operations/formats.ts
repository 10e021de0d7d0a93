import sql, { raw } from 'sql-template-tag';
import { BULK_BATCH_SIZE, type Database } from '../database.js';
import type { StoredRegistration } from '../types.js';

/** Lists the formats that active registrations name. */
export async function listActiveFormats(db: Database): Promise<string[]> {
  const rows = await db.query<{ format: string }>(
    sql`select distinct format from ${db.tables.registrations} where active = 1`,
  );
  return rows.map(({ format }) => format);
}

/** Lists one batch of the active registrations that have one of `formats` and no public key. */
export function listRegistrationsWithoutPublicKey(
  db: Database,
  formats: string[],
  afterKey: number,
): Promise<StoredRegistration[]> {
  return db.query(sql`
    select * from ${db.tables.registrations}
    where key > ${afterKey} and active = 1 and public_key is null and format ${db.dialect.oneOf(formats, 'text')}
    order by key limit ${BULK_BATCH_SIZE}`);
}

/** Resolves with `false`, and writes nothing, if the event's `bodies` no longer equals `expectedBodies`. */
export async function replaceEventBodies(
  db: Database,
  eventId: string,
  expectedBodies: Uint8Array | null,
  bodies: Uint8Array,
): Promise<boolean> {
  const bytesType = raw(db.dialect.types.bytes);
  const rows = await db.query(sql`
    update ${db.tables.events} set bodies = cast(${bodies} as ${bytesType})
    where id = ${eventId} and ${expectedBodies ? sql`bodies = cast(${expectedBodies} as ${bytesType})` : sql`bodies is null`}
    returning id`);
  return rows.length > 0;
}
