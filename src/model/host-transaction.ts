import { createProgrammingError } from './errors.js';

/** The application's open PostgreSQL transaction: a `pg` client, or the result of one of the `from…` adapters. */
export interface HostTransaction {
  query(text: string, values: unknown[]): Promise<{ rows: unknown[] }>;
}

/** Returns the transaction of the calling async context, or `undefined` or `null` if there is none. */
export type CurrentTransactionGetter = () => HostTransaction | null | undefined;

const notOpenErrors = new WeakSet<object>();

/** An `invalid_input` error for a transaction that has not begun or has ended. The call has stored nothing. */
export function createTransactionNotOpenError(
  message = 'transaction is not open: it has not begun, or has already committed, rolled back or timed out. Await enqueue before the transaction ends.',
): Error {
  const error = createProgrammingError(message);
  notOpenErrors.add(error);
  return error;
}

export function isTransactionNotOpenError(error: unknown): boolean {
  return notOpenErrors.has(error as object);
}
