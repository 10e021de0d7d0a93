import { BULK_BATCH_SIZE } from './database.js';

/** Splits `items` into the batches of a bulk change. */
export function* splitIntoBatches<Item>(items: readonly Item[]): Generator<Item[], void> {
  for (let start = 0; start < items.length; start += BULK_BATCH_SIZE)
    yield items.slice(start, start + BULK_BATCH_SIZE);
}
