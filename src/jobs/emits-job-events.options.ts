/** The argument of the `data` callback. */
export interface JobEventSource<Args extends unknown[] = any[], Result = any> {
  type: 'job.started' | 'job.completed' | 'job.failed' | 'job.cancelled';
  args: Args;
  /** Set for `job.completed`. */
  result?: Result;
  /** Set for `job.failed`. */
  error?: any;
}

export type MaybePromise<Value> = Value | Promise<Value>;

/** The callbacks with which `@EmitsJobEvents` derives its events from the handler's arguments. */
export interface EmitsJobEventsOptions<Args extends unknown[] = any[], Result = any> {
  tenantId: (...args: Args) => MaybePromise<string>;
  /** `undefined` is an error. The type allows it because BullMQ's `job.id` does. */
  jobId: (...args: Args) => MaybePromise<string | number | bigint | undefined>;
  /** Returns the event's data. No other part of the job, its result or its error is sent. */
  data?: ((source: JobEventSource<Args, Result>) => unknown) | undefined;
  /**
   * Returns `false` if the job will be retried, so that `job.failed` is not emitted. Default: BullMQ's own decision if
   * an argument is a BullMQ job, otherwise `true`.
   */
  isFinal?: ((error: any, ...args: Args) => MaybePromise<boolean>) | undefined;
}
