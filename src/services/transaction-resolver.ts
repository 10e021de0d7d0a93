import { Injectable } from '@nestjs/common';
import { createProgrammingError } from '../model/errors.js';
import { ResolvedWebhookOptions } from '../model/resolved-options.js';

/**
 * Decides which of the application's transactions a call writes in. Call its methods before the first `await`, in the
 * caller's own async context.
 */
@Injectable()
export class TransactionResolver {
  constructor(private readonly options: ResolvedWebhookOptions) {}

  /** Returns the transaction for a call's `transaction` option, or `undefined` to write outside any. The store validates it. */
  resolve(option: unknown): unknown {
    return (option === undefined ? this.options.getCurrentTransaction?.() : option) ?? undefined;
  }

  hasCurrentTransaction(): boolean {
    return (this.options.getCurrentTransaction?.() ?? undefined) !== undefined;
  }

  /** For `dispatch` and `deliver`, which would wait for a request that cannot be sent before the commit. */
  assertNoTransaction(option: unknown, methodName: string): void {
    if (option === null || (option === undefined && !this.hasCurrentTransaction())) return;
    throw createProgrammingError(
      `${methodName} cannot run in a transaction, because nothing is sent before the commit. ` +
        'Use enqueue, or pass { transaction: null } to send the event even if the transaction rolls back.',
    );
  }
}
