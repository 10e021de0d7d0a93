import { AsyncLocalStorage } from 'node:async_hooks';
import { Logger } from '@nestjs/common';
import { isObservable, Observable, Subject, takeUntil } from 'rxjs';
import type { TenantContext } from '../model/access/tenant.js';
import { getErrorMessage, quoteText, WebhookError } from '../model/errors.js';
import type { JobEvent, JobEventInit } from '../model/event/job-event.js';
import { isTransactionNotOpenError, type HostTransaction } from '../model/host-transaction.js';
import { waitWithTimeout } from '../util/wait-with-timeout.js';
import { isBullMqJob, isRescheduleError, willRetryJob } from './bullmq-job.js';
import type { EmitsJobEventsOptions, JobEventSource } from './emits-job-events.options.js';
import type { JobEvents } from './job-events.js';

/**
 * How long the decorated method waits for `job.completed` to be stored before it rejects. It is long, because a job
 * queue may run a rejected job again.
 */
const COMPLETED_TIMEOUT_MS = 30_000;
/** How long the decorated method waits for `job.failed` to be stored before it rethrows the job's error. */
const FAILED_TIMEOUT_MS = 1000;

const logger = new Logger('Webhooks');

/**
 * Emits the events of one call of an `@EmitsJobEvents` method. Only `job.completed` joins the current transaction: the
 * other events stay true if it rolls back, and an Observable may end after it.
 */
export class JobRun<Args extends unknown[], Result> {
  constructor(
    private readonly bus: JobEvents,
    private readonly options: EmitsJobEventsOptions<Args, Result>,
    private readonly args: Args,
    private readonly tenant: TenantContext,
    private readonly jobId: NonNullable<JobEventInit['jobId']>,
  ) {}

  async execute(handler: () => Result | Promise<Result>): Promise<Result> {
    await this.emitStarted();
    let result: Result;
    try {
      result = await handler();
    } catch (error) {
      await this.emitFailed(error);
      throw error;
    }
    // An Observable's work does not begin until its caller subscribes.
    if (isObservable(result)) return this.wrapObservable(result) as Result;
    if (!(await this.emitCompletedInTransaction(result))) await this.emitCompleted(result);
    return result;
  }

  private async emitStarted(): Promise<void> {
    try {
      await this.bus.emit(this.tenant, await this.createEvent({ type: 'job.started' }), {
        transaction: null,
      });
    } catch (error) {
      await this.emitQueueFailure(error);
      throw error;
    }
  }

  /** Resolves with `false` if there is no open transaction to write in. Nothing is stored in that case. */
  private async emitCompletedInTransaction(result: Result): Promise<boolean> {
    try {
      const transaction = this.bus.getCurrentTransaction() as HostTransaction | undefined;
      if (transaction === undefined) return false;
      await this.bus.emit(this.tenant, await this.createEvent({ type: 'job.completed', result }), {
        transaction,
      });
      return true;
    } catch (error) {
      // A job that its caller did not await can outlive the caller's transaction.
      if (isTransactionNotOpenError(error)) return false;
      await this.emitQueueFailure(error);
      throw error;
    }
  }

  private async emitCompleted(result: Result): Promise<void> {
    const stored = this.storeWithRetry({ type: 'job.completed', result });
    const isStored = await this.waitUntilStored(stored, COMPLETED_TIMEOUT_MS, 'job.completed').catch(
      async (error: unknown) => {
        await this.emitQueueFailure(error);
        throw error;
      },
    );
    if (isStored) return;
    throw new WebhookError(
      'store_unavailable',
      `${this.describeEvent('job.completed')} was not stored within ${COMPLETED_TIMEOUT_MS} ms. The write is still being retried.`,
    );
  }

  /** BullMQ counts any rejection as a failed attempt, including one caused by an event that could not be stored. */
  private async emitQueueFailure(error: unknown): Promise<void> {
    if (this.args.some(isBullMqJob)) await this.emitFailed(error);
  }

  private async emitFailed(error: unknown): Promise<void> {
    try {
      if (await this.isFinalError(error)) await this.emitUnsuccessfulEnd({ type: 'job.failed', error });
    } catch (callbackError) {
      this.logStoreFailure('job.failed', callbackError);
    }
  }

  /** Never rejects, because the caller receives the job's own error or has unsubscribed. */
  private async emitUnsuccessfulEnd(source: Omit<JobEventSource<Args, Result>, 'args'>): Promise<void> {
    const { type } = source;
    const stored = this.storeWithRetry(source).catch(async (error: unknown) => {
      if (error instanceof WebhookError && error.getStatus() === 503) throw error;
      const event = await this.bus.storeEvent(
        this.tenant,
        { type, jobId: this.jobId },
        { retryUntilStored: true },
      );
      logger.error(`${this.describeEvent(type)} was stored without its data: ${getErrorMessage(error)}`);
      return event;
    });
    await this.waitUntilStored(stored, FAILED_TIMEOUT_MS, type).catch((error: unknown) =>
      this.logStoreFailure(type, error),
    );
  }

  /**
   * Waits for `stored`, runs the event's handlers and resolves with `true`. After `timeoutMs` it resolves with
   * `false`, and the handlers run in the background once the event is stored.
   */
  private async waitUntilStored(
    stored: Promise<JobEvent>,
    timeoutMs: number,
    type: string,
  ): Promise<boolean> {
    const runHandlers = async (): Promise<void> => this.bus.runDetachedHandlers(this.tenant, await stored);
    const isStored = await waitWithTimeout(stored, timeoutMs);
    if (isStored) await runHandlers();
    else runHandlers().catch((error: unknown) => this.logStoreFailure(type, error));
    return isStored;
  }

  private async isFinalError(error: unknown): Promise<boolean> {
    const job = this.args.find(isBullMqJob);
    if (job && isRescheduleError(error)) return false;
    if (this.options.isFinal) return this.options.isFinal(error, ...this.args);
    return !job || !(await willRetryJob(job, error));
  }

  private wrapObservable(source: Observable<unknown>): Observable<unknown> {
    const runInCallerContext = AsyncLocalStorage.snapshot();
    return new Observable((subscriber) => {
      const cancellation = new Subject<void>();
      let lastValue: unknown;
      let hasEnded = false;
      let isEmitting = false;
      const endOnce = (emitEnd: () => Promise<void>): void => {
        if (hasEnded) return;
        hasEnded = true;
        runInCallerContext(emitEnd).catch((error: unknown) =>
          subscriber.closed ? this.logStoreFailure('job.completed', error) : subscriber.error(error),
        );
      };
      const cancel = (): void => {
        endOnce(() => this.emitUnsuccessfulEnd({ type: 'job.cancelled' }));
        cancellation.next();
      };
      source.pipe(takeUntil(cancellation)).subscribe({
        next: (value) => {
          if (subscriber.closed) return cancel();
          lastValue = value;
          isEmitting = true;
          subscriber.next(value);
          isEmitting = false;
        },
        error: (error: unknown) => endOnce(() => this.emitFailed(error).then(() => subscriber.error(error))),
        complete: () =>
          endOnce(() => this.emitCompleted(lastValue as Result).then(() => subscriber.complete())),
      });
      // firstValueFrom unsubscribes between a source's only value and its completion, which is not a cancellation.
      return () => (isEmitting ? queueMicrotask(cancel) : cancel());
    });
  }

  private async storeWithRetry(source: Omit<JobEventSource<Args, Result>, 'args'>): Promise<JobEvent> {
    return this.bus.storeEvent(this.tenant, await this.createEvent(source), { retryUntilStored: true });
  }

  private async createEvent(source: Omit<JobEventSource<Args, Result>, 'args'>): Promise<JobEventInit> {
    const data: unknown = await this.options.data?.({ ...source, args: this.args });
    return { type: source.type, jobId: this.jobId, data };
  }

  private logStoreFailure(type: string, error: unknown): void {
    logger.error(`${this.describeEvent(type)} was not stored: ${getErrorMessage(error)}`);
  }

  private describeEvent(type: string): string {
    return `${type} of job ${quoteText(String(this.jobId))} of tenant ${quoteText(this.tenant.tenantId)}`;
  }
}
