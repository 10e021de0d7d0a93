/** The members of a BullMQ `Job` that decide a retry. The application need not have BullMQ installed. */
export interface BullMqJob {
  readonly attemptsMade: number;
  readonly opts: { readonly attempts?: number };
  /** Set by `job.discard()`, which BullMQ 5 has. */
  readonly discarded?: boolean;
  /** Absent from the copy of the job that a sandboxed processor receives, and from early releases of BullMQ 5. */
  shouldRetryJob?(error: unknown): Promise<[shouldRetry: boolean, delayMs: number]>;
  /** Absent only from the copy of the job that a sandboxed processor receives. */
  readonly moveToFailed?: unknown;
}

// A minifier renames BullMQ's error classes and so changes `error.name`. The default messages do not change.
const UNRECOVERABLE_ERROR_MESSAGE = 'bullmq:unrecoverable';
const RESCHEDULE_ERROR_CLASSES = ['DelayedError', 'WaitingError', 'WaitingChildrenError'];
const RESCHEDULE_ERROR_MESSAGE = /^bullmq:(?:rateLimitExceeded|movedTo(?:Delayed|Wait|WaitingChildren))$/;

export function isBullMqJob(value: unknown): value is BullMqJob {
  const job = value as Partial<BullMqJob> | null | undefined;
  return typeof job?.attemptsMade === 'number' && typeof job.opts === 'object' && job.opts !== null;
}

/** Returns whether `error` tells the BullMQ worker that the job continues later, without a failed attempt. */
export function isRescheduleError(error: unknown): boolean {
  return (
    Error.isError(error) &&
    (RESCHEDULE_ERROR_MESSAGE.test(error.message) ||
      RESCHEDULE_ERROR_CLASSES.some((className) => isErrorOfClass(error, className)))
  );
}

/** Returns whether BullMQ runs `job` again after its processor throws `error`. */
export async function willRetryJob(job: BullMqJob, error: unknown): Promise<boolean> {
  // BullMQ's own decision includes maxStartedAttempts and a backoff strategy that returns -1.
  if (job.shouldRetryJob) return (await job.shouldRetryJob(error))[0];
  return (
    !isUnrecoverableError(job, error) && !job.discarded && job.attemptsMade + 1 < (job.opts.attempts ?? 1)
  );
}

function isUnrecoverableError(job: BullMqJob, error: unknown): boolean {
  if (!Error.isError(error)) return false;
  if (isErrorOfClass(error, 'UnrecoverableError')) return true;
  // A sandboxed processor's error is serialized, so the worker does not recognize a renamed class and retries the job.
  return job.moveToFailed !== undefined && error.message === UNRECOVERABLE_ERROR_MESSAGE;
}

function isErrorOfClass(error: Error, className: string): boolean {
  for (let current: object | null = error; current; current = Reflect.getPrototypeOf(current))
    if (current.constructor.name === className) return true;
  return error.name === className;
}
