import { Injectable, Logger } from '@nestjs/common';
import { getErrorMessage } from '../model/errors.js';
import { runInRootContext } from './async-context.js';

const THROTTLE_INTERVAL_MS = 60_000;

/**
 * Logs each message at most once a minute, so that an outage cannot fill the application's log. `messageKey` is fixed
 * text, such as "Could not claim deliveries". `detail` is an error or a string that is appended to it.
 */
@Injectable()
export class ThrottledLogger {
  private readonly logger = new Logger('Webhooks');
  private readonly messages = new Map<string, { throttledUntil: number; suppressedCount: number }>();

  logWarning(messageKey: string, detail: unknown): void {
    this.writeLine(messageKey, detail, (line) => this.logger.warn(line));
  }

  logError(messageKey: string, detail: unknown): void {
    this.writeLine(messageKey, detail, (line) => this.logger.error(line));
  }

  /** For an error that indicates a bug, where the stack trace shows its origin. */
  logErrorWithStack(messageKey: string, error: unknown): void {
    const stack = Error.isError(error) ? error.stack : undefined;
    this.writeLine(messageKey, error, (line) => this.logger.error(line, stack));
  }

  private writeLine(messageKey: string, detail: unknown, write: (line: string) => void): void {
    const previous = this.messages.get(messageKey);
    if (previous && performance.now() < previous.throttledUntil) {
      previous.suppressedCount += 1;
      return;
    }
    this.messages.set(messageKey, {
      throttledUntil: performance.now() + THROTTLE_INTERVAL_MS,
      suppressedCount: 0,
    });
    const suffix = previous?.suppressedCount
      ? ` (${previous.suppressedCount} more since the last report)`
      : '';
    runInRootContext(write, `${messageKey}: ${getErrorMessage(detail)}${suffix}`);
  }
}
