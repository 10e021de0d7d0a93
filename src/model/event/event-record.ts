/** A stored event, without its data. */
export interface EventRecord {
  eventId: string;
  tenantId: string;
  eventType: string;
  /** `null` for an event without a job. */
  jobId: string | null;
  /** `null` unless the event was given one. */
  orderingKey: string | null;
  occurredAt: Date;
  /** `null` unless the event was given one. */
  deliverAt: Date | null;
  /** When it was enqueued. */
  createdAt: Date;
  /** The size of its data as JSON. */
  dataBytes: number;
}

/** A stored event with its data. */
export interface EventDetail extends EventRecord {
  data: unknown;
}
