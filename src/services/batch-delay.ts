import { setTimeout as sleep } from 'node:timers/promises';

/** How long a bulk change retries rows that another transaction has locked. */
export const LOCK_TIMEOUT_MS = 30_000;

/** Other processes poll for SQLite's single write lock, and could miss a shorter gap between the batches of a bulk change. */
export function delayBetweenBatches(): Promise<void> {
  return sleep(5);
}
