import { DelayedError, RateLimitError, UnrecoverableError, WaitingChildrenError, WaitingError } from 'bullmq';
import { isRescheduleError, willRetryJob } from '../../src/jobs/bullmq-job.js';

/** Returns the error as a minified bundle creates it: with its default message and a renamed class. */
function createMinifiedError(ErrorClass: new () => Error) {
  return Object.assign(new Error(new ErrorClass().message), { name: 't' });
}

test.each([DelayedError, RateLimitError, WaitingChildrenError, WaitingError])(
  'recognizes a minified %p as a reschedule',
  (ErrorClass) => {
    expect(isRescheduleError(createMinifiedError(ErrorClass))).toBe(true);
  },
);

test('recognizes a minified UnrecoverableError, except in a sandboxed processor', async () => {
  const error = createMinifiedError(UnrecoverableError);
  const sandboxedJob = { attemptsMade: 0, opts: { attempts: 3 } };
  const job = { ...sandboxedJob, moveToFailed() {} };
  expect(await willRetryJob(job, error)).toBe(false);
  expect(await willRetryJob(job, new Error('busy'))).toBe(true);
  expect(await willRetryJob(sandboxedJob, error)).toBe(true);
  expect(await willRetryJob(sandboxedJob, new UnrecoverableError())).toBe(false);
});
