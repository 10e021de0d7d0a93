import type { Database } from './database.js';
import { claimAlerts, completeAlerts } from './operations/alerts.js';
import { addAuditEntry, listAuditEntries, saveAuditEntry } from './operations/audit.js';
import { backfillEvents, listUndeliveredEvents } from './operations/backfill.js';
import { cancelPendingDeliveries } from './operations/cancel.js';
import { claimDeliveries } from './operations/claim.js';
import { releaseClaims, completeAttempts } from './operations/complete.js';
import { readCopySource, countRows, exportRows } from './operations/copy.js';
import {
  insertDataKeys,
  listEncryptionKeyIds,
  listTenantDataKeys,
  readDataKeys,
  readRegistrationOwners,
} from './operations/data-keys.js';
import {
  clearDeadLetters,
  listDeadLetters,
  markReplayed,
  countReplayableDeadLetters,
  summarizeDeadLetters,
} from './operations/dead-letters.js';
import { countUnhealthyEndpoints, listEndpointHealth } from './operations/endpoint-health.js';
import {
  applyDeliveryControl,
  findControlCandidates,
  scanControlCandidates,
} from './operations/delivery-controls.js';
import { eraseJob, eraseTenant } from './operations/erase.js';
import { listStoredEvents } from './operations/event-log.js';
import { notifyWorkers, readEvents, insertEventBatches, insertEvents } from './operations/events.js';
import {
  listActiveFormats,
  listRegistrationsWithoutPublicKey,
  replaceEventBodies,
} from './operations/formats.js';
import { listStableEndpointKeys, recordHealthSamples } from './operations/health-samples.js';
import { expireDeliveries, findExpiredDeliveries } from './operations/expiry.js';
import { findDelivery, listAttempts, listDeliveries, readProgress } from './operations/history.js';
import { pollQueues, skipDelays } from './operations/poll.js';
import { addPortalLink, deletePortalLinks, findPortalLinks } from './operations/portal-links.js';
import {
  findLeases,
  findPullQueues,
  flagInactivePullQueues,
  listLeasableQueueKeys,
} from './operations/pull.js';
import {
  saveResponsiveness,
  deactivateRegistrations,
  findRegistration,
  listRegistrations,
  saveRegistration,
  setPaused,
} from './operations/registrations.js';
import {
  listRowsToEncrypt,
  readDeliveryTenants,
  readEventTenants,
  replaceRows,
  discardOldPages,
} from './operations/reencryption.js';
import { replayDelivery, replayDeadLetters } from './operations/replay.js';
import { createReplay, findReplay, listReplays } from './operations/replay-progress.js';
import { deleteExpiredRows } from './operations/retention.js';
import { searchIds } from './operations/search.js';
import { upsertHourlyStats, readHourlyCounts, readStats, readTotals } from './operations/stats.js';
import { insertStagedBatch, readInsertResult, stageEventBatch } from './operations/staged-calls.js';
import {
  listActiveEndpoints,
  listActiveTenantIds,
  readEventPatterns,
  readSubscriptionVersions,
} from './operations/subscriptions.js';
import type { AuditDetails, PendingAuditEntry } from './types.js';

type DescribeChange = (result: never) => AuditDetails | undefined;
type Result<Operation extends (...args: never[]) => unknown> = Awaited<ReturnType<Operation>>;

/** For each audited operation: the details of the change that its result shows, or `undefined` if the call is rejected. */
const AUDITED_OPERATIONS: Readonly<Record<string, DescribeChange>> = {
  saveRegistration: (saved: Result<typeof saveRegistration>) =>
    typeof saved === 'string' ? undefined : { registrationId: saved.id },
  deactivateRegistrations: (rows: Result<typeof deactivateRegistrations>) =>
    rows.length > 0 ? {} : undefined,
  setPaused: ({ row }: Result<typeof setPaused>) => row && {},
  replayDelivery: (status: Result<typeof replayDelivery>) => (status === 'queued' ? {} : undefined),
  markReplayed: (row: Result<typeof markReplayed>) =>
    row?.failedAt ? { registrationId: row.registrationId } : undefined,
  replayDeadLetters: ({ count }: Result<typeof replayDeadLetters>) => ({ count }),
  applyDeliveryControl: ({ count }: Result<typeof applyDeliveryControl>) => ({ count }),
  backfillEvents: ({ count }: Result<typeof backfillEvents>) => ({ count }),
  clearDeadLetters: ({ count }: Result<typeof clearDeadLetters>) => ({ count }),
  addPortalLink: () => ({}),
};

export function isAuditedOperation(name: string): boolean {
  return name in AUDITED_OPERATIONS;
}

/** Runs an audited operation and stores its audit entry in one transaction. */
function runAudited(
  db: Database,
  name: string,
  args: unknown[],
  entry: PendingAuditEntry,
): Promise<{ result: unknown; storedEntry: PendingAuditEntry | undefined }> {
  return db.transaction(async (tx) => {
    const result = await bindOperations(tx)(name as OperationName, args);
    const details = AUDITED_OPERATIONS[name]!(result as never);
    return { result, storedEntry: details && (await saveAuditEntry(tx, entry, details)) };
  });
}

/** The operations that store and send events. The engine batches them, so they bypass the queues of `Store`. */
const DELIVERY_OPERATIONS = {
  readDataKeys,
  listTenantDataKeys,
  insertDataKeys,
  readRegistrationOwners,
  readSubscriptionVersions,
  readEventPatterns,
  saveResponsiveness,
  listActiveEndpoints,
  insertEvents,
  insertEventBatches,
  stageEventBatch,
  insertStagedBatch,
  readInsertResult,
  notifyWorkers,
  pollQueues,
  claimDeliveries,
  completeAttempts,
  releaseClaims,
  listLeasableQueueKeys,
  findLeases,
  expireDeliveries,
  readProgress,
  upsertHourlyStats,
  listStableEndpointKeys,
  recordHealthSamples,
  claimAlerts,
  completeAlerts,
};

/** Short calls, and the batches of bulk changes. */
const MANAGEMENT_OPERATIONS = {
  findRegistration,
  saveRegistration,
  deactivateRegistrations,
  setPaused,
  cancelPendingDeliveries,
  listEncryptionKeyIds,
  replaceRows,
  discardOldPages,
  listActiveFormats,
  listRegistrationsWithoutPublicKey,
  replaceEventBodies,
  findDelivery,
  listAttempts,
  readEvents,
  replayDelivery,
  applyDeliveryControl,
  createReplay,
  backfillEvents,
  replayDeadLetters,
  markReplayed,
  clearDeadLetters,
  deleteExpiredRows,
  eraseJob,
  eraseTenant,
  addAuditEntry,
  saveAuditEntry,
  runAudited,
  addPortalLink,
  findPortalLinks,
  findPullQueues,
  flagInactivePullQueues,
  deletePortalLinks,
  readCopySource,
  skipDelays,
};

/** Reads that may take long. SQLite runs them on a separate thread. */
const READ_OPERATIONS = {
  countReplayableDeadLetters,
  listRegistrations,
  listDeliveries,
  listStoredEvents,
  listActiveTenantIds,
  listDeadLetters,
  summarizeDeadLetters,
  findControlCandidates,
  scanControlCandidates,
  findExpiredDeliveries,
  listUndeliveredEvents,
  findReplay,
  listReplays,
  readStats,
  readTotals,
  listEndpointHealth,
  countUnhealthyEndpoints,
  readHourlyCounts,
  searchIds,
  listAuditEntries,
  countRows,
  exportRows,
  listRowsToEncrypt,
  readDeliveryTenants,
  readEventTenants,
};

const OPERATIONS = { ...DELIVERY_OPERATIONS, ...MANAGEMENT_OPERATIONS, ...READ_OPERATIONS };

export type OperationName = keyof typeof OPERATIONS;
export type OperationKind = 'delivery' | 'management' | 'read';

/** The operations, bound to a database. Arguments and results are plain data, so that they can be posted to a worker thread. */
export type Operations = {
  readonly [Name in OperationName]: (typeof OPERATIONS)[Name] extends (
    db: Database,
    ...args: infer Args
  ) => infer Result
    ? (...args: Args) => Result
    : never;
};

/** The operations that may be called without `Store.forTenant`. */
export type SystemOperations = Pick<
  Operations,
  | keyof typeof DELIVERY_OPERATIONS
  | 'deleteExpiredRows'
  | 'findExpiredDeliveries'
  | 'readTotals'
  | 'findPortalLinks'
  | 'findPullQueues'
  | 'flagInactivePullQueues'
  | 'skipDelays'
  | 'listEncryptionKeyIds'
  | 'readCopySource'
  | 'exportRows'
>;

export type OperationCaller = (name: OperationName, args: unknown[]) => Promise<unknown>;

export function getOperationKind(name: OperationName): OperationKind {
  return name in DELIVERY_OPERATIONS ? 'delivery' : name in MANAGEMENT_OPERATIONS ? 'management' : 'read';
}

/** `overrides` are faster implementations for one kind of database, with the same results. */
export function bindOperations(db: Database, overrides: Partial<typeof OPERATIONS> = {}): OperationCaller {
  return (name, args) =>
    ((overrides[name] ?? OPERATIONS[name]) as (db: Database, ...args: unknown[]) => Promise<unknown>)(
      db,
      ...args,
    );
}

export function createOperationsProxy(call: OperationCaller): Operations {
  const names = Object.keys(OPERATIONS) as OperationName[];
  return Object.fromEntries(
    names.map((name) => [name, (...args: unknown[]) => call(name, args)]),
  ) as unknown as Operations;
}
