/** The stored `job_id` of an event without a job. The column is not nullable, and no valid `jobId` is empty. */
export const NO_JOB_ID = '';

export function toJobId(storedJobId: string): string | null {
  return storedJobId === NO_JOB_ID ? null : storedJobId;
}

/** Returns the id that callers see: the one that they gave the event, or else the primary key of its row. */
export function getEventId(row: { eventId: string; customEventId: string | null }): string {
  return row.customEventId ?? row.eventId;
}

/** Events that have neither an `orderingKey` nor a `jobId` share one key. */
export function getOrderingKey(event: {
  orderingKey?: string | null | undefined;
  jobId: string | null;
}): string {
  return event.orderingKey ?? event.jobId ?? NO_JOB_ID;
}
