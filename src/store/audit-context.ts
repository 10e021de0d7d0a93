import { AsyncLocalStorage } from 'node:async_hooks';
import type { PendingAuditEntry } from './types.js';

/** The audit entry of the change in progress. `isStored` becomes true when an operation has committed it. */
export interface AuditScope {
  entry: PendingAuditEntry;
  isStored: boolean;
}

/** While a scope is active, `Store` commits its entry in the transaction of each audited operation. */
export const auditContext = new AsyncLocalStorage<AuditScope>();
