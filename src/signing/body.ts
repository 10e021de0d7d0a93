/** The JSON body of a webhook request. */
export interface WebhookBody<Data = unknown> {
  delivery_id: string;
  /** `null` for an event without a job. */
  job_id: string | null;
  event_type: string;
  data: Data;
  timestamp: string;
  tenant_id: string;
}
