import type { Params } from '../state/route.js';
import { mutate, request } from './client.js';
import type { DeadLetterGroup } from './types.js';

/** A bulk request responds once all of its deliveries are queued. */
const BULK_TIMEOUT_MS = 30_000;

/** Sends a null `httpStatus` as the string `'null'`, because omitting the parameter matches every status. */
export function buildCauseFilter({ registrationId, reason, httpStatus }: DeadLetterGroup): Params {
  return { registrationId, reason, httpStatus: httpStatus ?? 'null' };
}

/** Sets `until` to the group's last failure, which excludes deliveries that fail while the user confirms the count. */
export function buildGroupFilter(group: DeadLetterGroup): Params {
  return { ...buildCauseFilter(group), until: group.lastFailedAt };
}

/** Returns how many deliveries the replay or backfill at `path` would queue. */
export async function previewReplay(path: string, filter: Params): Promise<number> {
  return (await request<{ count: number }>('POST', path, { ...filter, dryRun: true })).count;
}

/** Starts a replay or backfill, and returns how many deliveries it has queued. */
export async function startReplay(path: string, filter: Params, idempotencyKey: string): Promise<number> {
  return (await mutate<{ count: number }>('POST', path, { ...filter, idempotencyKey }, BULK_TIMEOUT_MS))
    .count;
}
