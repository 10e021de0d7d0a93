import { SEQUENCE_BLOCK_SIZE, type Database } from '../database.js';

/** Resolves with a function that returns `count` increasing numbers, which are greater than all earlier ones. */
export async function createSequenceAllocator(db: Database, count: number): Promise<() => number> {
  const blockStarts: number[] = [];
  while (blockStarts.length * SEQUENCE_BLOCK_SIZE < count)
    blockStarts.push(await db.dialect.reserveSequenceNumbers(db));
  let index = -1;
  return () => blockStarts[Math.floor(++index / SEQUENCE_BLOCK_SIZE)]! + (index % SEQUENCE_BLOCK_SIZE);
}
