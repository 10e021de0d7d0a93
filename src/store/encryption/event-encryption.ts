import { isUtf8 } from 'node:buffer';
import { LoopYielder } from '../../util/loop-yielder.js';
import type { ByteRange } from '../encryption-types.js';
import type { EventBatch, NewEvent, StoredEventData } from '../types.js';
import { compressBytes, decompressBytes, isWorthCompressing, toRawBytes } from './compression.js';
import { DataKey, type DataKeyLookup } from './data-key.js';
import { ENVELOPE_MARKER, ENVELOPE_OVERHEAD_BYTES, readDataKeyId, type EncodedBytes } from './envelope.js';

/** Small events are encrypted in groups of this size, because an `await` for each would add to their cost. */
const EVENTS_PER_YIELD_CHECK = 128;

type EventColumn = 'data' | 'bodies';
/** An event's `bodies` are encrypted if and only if its `data` is. */
export type EventContent = Pick<StoredEventData, 'id' | EventColumn>;

function getSubject(column: EventColumn, eventId: string): string {
  return `${column} column of event ${eventId}`;
}

/** With keys, data that cannot be JSON also counts as encrypted, so that an altered marker is an error and is never sent. */
export function isEncryptedEvent({ data }: EventContent, hasKeys: boolean): boolean {
  return data[0] === ENVELOPE_MARKER || (hasKeys && !(data[0] && isUtf8(data)));
}

export function listEventKeyIds({ data, bodies }: EventContent): string[] {
  return bodies ? [readDataKeyId(data), readDataKeyId(bodies)] : [readDataKeyId(data)];
}

export async function encryptEventColumn(
  dataKey: DataKey,
  column: EventColumn,
  eventId: string,
  bytes: Uint8Array,
): Promise<Buffer> {
  return dataKey.encrypt(await compressBytes(bytes), getSubject(column, eventId));
}

export async function decryptEventColumn(
  envelope: Uint8Array,
  column: EventColumn,
  eventId: string,
  tenantId: string | null,
  getKey: DataKeyLookup,
): Promise<Buffer> {
  return decompressBytes(DataKey.decrypt(envelope, getSubject(column, eventId), tenantId, getKey));
}

/** Encrypts `batch.events[i]` with `dataKeys[i]`. The events keep their plaintext sizes, which the byte limits count. */
export async function encryptBatch(batch: EventBatch, dataKeys: readonly DataKey[]): Promise<EventBatch> {
  const data = await encryptRanges('data', batch.data, batch.events, dataKeys, (event) => event);
  const bodies =
    batch.bodies &&
    (await encryptRanges('bodies', batch.bodies, batch.events, dataKeys, (event) => event.bodiesRange));
  return {
    ...batch,
    data: data.bytes,
    bodies: bodies?.bytes,
    events: batch.events.map((event, index) => ({
      ...event,
      ciphertext: {
        dataKeyId: dataKeys[index]!.id,
        data: data.ranges[index]!,
        bodies: bodies?.ranges[index],
      },
    })),
  };
}

async function encryptRanges(
  column: EventColumn,
  source: Uint8Array,
  events: readonly NewEvent[],
  dataKeys: readonly DataKey[],
  getRange: (event: NewEvent) => ByteRange | undefined,
): Promise<{ bytes: Buffer; ranges: (ByteRange | undefined)[] }> {
  const yielder = new LoopYielder();
  const contents = events.map((event) => {
    const range = getRange(event);
    // The constructor is faster than `Buffer.subarray`.
    return range && toRawBytes(new Uint8Array(source.buffer, source.byteOffset + range.offset, range.size));
  });
  await compressContents(contents, yielder);
  const bytes = Buffer.allocUnsafe(
    contents.reduce(
      (sum, content) => sum + (content ? content.bytes.length + ENVELOPE_OVERHEAD_BYTES : 0),
      0,
    ),
  );
  const ranges: (ByteRange | undefined)[] = [];
  for (let index = 0, offset = 0; index < events.length; index++) {
    const content = contents[index];
    const size = content
      ? dataKeys[index]!.encryptInto(bytes, offset, content, getSubject(column, events[index]!.id))
      : 0;
    ranges.push(content && { offset, size });
    offset += size;
    if (index % EVENTS_PER_YIELD_CHECK === EVENTS_PER_YIELD_CHECK - 1) await yielder.yieldIfDue();
  }
  return { bytes, ranges };
}

/** Replaces the large entries of `contents`. Equal neighbours, such as the events of a broadcast, are compressed once. */
async function compressContents(contents: (EncodedBytes | undefined)[], yielder: LoopYielder): Promise<void> {
  const tasks: { index: number; bytes: Uint8Array; result: Promise<EncodedBytes> }[] = [];
  for (let index = 0; index < contents.length; index++) {
    const bytes = contents[index]?.bytes;
    if (!bytes || !isWorthCompressing(bytes)) continue;
    const previous = tasks.at(-1);
    const result =
      previous && Buffer.compare(previous.bytes, bytes) === 0 ? previous.result : compressBytes(bytes);
    // The loop below reports the error. Until then it must not be an unhandled rejection.
    result.catch(() => undefined);
    tasks.push({ index, bytes, result });
    await yielder.yieldIfDue();
  }
  for (const { index, result } of tasks) contents[index] = await result;
}
