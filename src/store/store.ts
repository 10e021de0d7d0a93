import { createProgrammingError, getErrorMessage, WebhookError } from '../model/errors.js';
import { isTransactionNotOpenError } from '../model/host-transaction.js';
import { KeyedSemaphore } from '../util/keyed-semaphore.js';
import { auditContext, type AuditScope } from './audit-context.js';
import type { DataKeyRepository, RawConnection } from './encryption/data-key-repository.js';
import { createRawConnection, StoreEncryption } from './encryption/store-encryption.js';
import { Keyring } from './keyring.js';
import {
  getOperationKind,
  isAuditedOperation,
  createOperationsProxy,
  type OperationCaller,
  type OperationName,
  type Operations,
  type SystemOperations,
} from './operations.js';

export type { Operations };

/**
 * How long queued work waits for an unavailable store. A store failure rejects the calls that were queued more than
 * this long before it.
 */
export const OUTAGE_TIMEOUT_MS = 3000;

/** An open database of either kind. */
export interface Backend {
  readonly call: OperationCaller;
  /** Whether a write transaction blocks all other writes. */
  readonly hasSingleWriter?: boolean;
  /** Runs operations inside the application's transaction. */
  bindTransaction(transaction: unknown): OperationCaller;
  /** Calls `onNotification` with the sender id of each notification, if the database supports them. */
  listen(onNotification: (senderId: string) => void): void;
  /** Rejects while the database is read-only. Absent where an open database cannot become read-only. */
  assertWritable?(): Promise<void>;
  close(): Promise<void>;
}

export interface OpenOptions {
  /** For tools that work on an existing store. With a misspelled name they would otherwise create an empty one and succeed. */
  readonly mustExist?: boolean;
}

/** Describes where registrations and deliveries are stored. `sqliteStore()` and `postgresStore()` create one. */
export class WebhookStore {
  /** The kind of database. */
  readonly kind: 'sqlite' | 'postgres';
  // A closure, so that logging the options shows no connection string.
  readonly #connect: (options: OpenOptions) => Promise<Backend>;

  /** @internal */
  constructor(kind: WebhookStore['kind'], connect: (options: OpenOptions) => Promise<Backend>) {
    this.kind = kind;
    this.#connect = connect;
  }

  /** @internal */
  async open(options: OpenOptions = {}, keyring = new Keyring(undefined)): Promise<Store> {
    return new Store(await this.#connect(options), keyring);
  }
}

/** Another transaction holds a lock, and the operation's lock timeout has expired. */
export class LockedError extends WebhookError {
  constructor() {
    super(
      'store_unavailable',
      'The webhook store is waiting for a lock that another transaction holds. Try again.',
    );
  }
}

/** An open store. Every database failure is reported as `store_unavailable`. */
export class Store {
  /** The operations that belong to no single tenant. Where one is queued, its name is its fairness key. */
  readonly operations: SystemOperations = createOperationsProxy((name, args) =>
    this.callOperation(Symbol.for(name), name, args),
  );

  /** For `reencrypt` and `copyStore`. Its calls are not queued. */
  readonly rawConnection: RawConnection = createRawConnection((name, args) =>
    this.callBackend(() => this.backend.call(name, args)),
  );

  private readonly encryption: StoreEncryption;
  // These limits keep connections free for deliveries, however many calls tenants make.
  private readonly queues = { management: new KeyedSemaphore(3), read: new KeyedSemaphore(2) };
  private lastFailure: { at: number; error: WebhookError } | undefined;
  private isClosed = false;

  constructor(
    private readonly backend: Backend,
    keyring: Keyring,
  ) {
    this.encryption = new StoreEncryption(keyring);
  }

  get dataKeys(): DataKeyRepository {
    return this.encryption.keys;
  }

  get hasSingleWriter(): boolean {
    return this.backend.hasSingleWriter ?? false;
  }

  /**
   * Returns the operations, queued with `tenantId` as their fairness key so that one tenant cannot use every
   * connection. It does not filter rows by tenant, but decrypts only that tenant's. `null` is the key of calls for all tenants.
   */
  forTenant(tenantId: string | null): Operations {
    return createOperationsProxy((name, args) => this.callOperation(tenantId, name, args));
  }

  getTransactionOperations(transaction: unknown): Operations {
    let call: OperationCaller;
    try {
      call = this.backend.bindTransaction(transaction);
    } catch (error) {
      if (isTransactionNotOpenError(error)) throw error;
      // Only the application's code can pass a transaction that the backend rejects.
      throw createProgrammingError(getErrorMessage(error));
    }
    const connection = createRawConnection(
      (name, args) =>
        call(name, args).catch((error: unknown) => {
          const cause = unwrapDriverError(error);
          // The application needs the original error code of a serialization failure or deadlock to retry its transaction.
          throw error instanceof WebhookError || getSqlState(cause).startsWith('40')
            ? error
            : toUnavailableError(cause);
        }),
      true,
    );
    return createOperationsProxy((name, args) => this.encryption.runOperation(connection, null, name, args));
  }

  listen(onNotification: (senderId: string) => void): void {
    this.backend.listen(onNotification);
  }

  /** Rejects while the store is unreachable or read-only. */
  async assertWritable(): Promise<void> {
    await this.runQueued('read', 'assertWritable', () =>
      this.callBackend(async () => this.backend.assertWritable?.()),
    );
  }

  async close(): Promise<void> {
    if (this.isClosed) return;
    this.isClosed = true;
    await this.backend.close();
  }

  private callOperation(fairnessKey: unknown, name: OperationName, args: unknown[]): Promise<unknown> {
    const kind = getOperationKind(name);
    const audit = isAuditedOperation(name) ? auditContext.getStore() : undefined;
    const connection = audit ? this.createAuditedConnection(audit) : this.rawConnection;
    const tenantId = typeof fairnessKey === 'string' ? fairnessKey : null;
    const call = (): Promise<unknown> => this.encryption.runOperation(connection, tenantId, name, args);
    return kind === 'delivery' ? call() : this.runQueued(kind, fairnessKey, call);
  }

  private runQueued(
    kind: keyof Store['queues'],
    fairnessKey: unknown,
    call: () => Promise<unknown>,
  ): Promise<unknown> {
    const queuedAt = performance.now();
    return this.queues[kind].run(fairnessKey, () => {
      if (this.lastFailure && this.lastFailure.at > queuedAt + OUTAGE_TIMEOUT_MS)
        throw this.lastFailure.error;
      return call();
    });
  }

  private createAuditedConnection(audit: AuditScope): RawConnection {
    return createRawConnection((name, args) =>
      this.callBackend(() =>
        isAuditedOperation(name) ? this.callAudited(audit, name, args) : this.backend.call(name, args),
      ),
    );
  }

  private async callAudited(audit: AuditScope, name: string, args: unknown[]): Promise<unknown> {
    const response = await this.backend.call('runAudited', [name, args, audit.entry]);
    const { result, storedEntry } = response as Awaited<ReturnType<Operations['runAudited']>>;
    if (storedEntry) Object.assign(audit, { entry: storedEntry, isStored: true });
    return result;
  }

  private async callBackend(call: () => Promise<unknown>): Promise<unknown> {
    if (this.isClosed) throw createStoreClosedError();
    try {
      return await call();
    } catch (cause) {
      const error = toUnavailableError(cause);
      if (!(error instanceof LockedError)) this.lastFailure = { at: performance.now(), error };
      throw error;
    }
  }
}

export function createStoreClosedError(): WebhookError {
  return new WebhookError('store_unavailable', 'The webhook store is closed: the application has shut down.');
}

export function getSqlState(error: unknown): string {
  const code = (error as { code?: unknown } | null)?.code;
  return typeof code === 'string' ? code : '';
}

interface OrmError {
  cause?: unknown;
  /** Sequelize stores the driver's error here. */
  original?: unknown;
  /** Prisma 7 stores the database's original error here. */
  meta?: { driverAdapterError?: { cause?: { originalCode?: string; originalMessage?: string } } };
}

/** Returns the driver error that an ORM's error wraps. The wrapper's message may contain the statement's values. */
export function unwrapDriverError(error: unknown): unknown {
  const { original, cause = original, meta } = (error ?? {}) as OrmError;
  const { originalCode: code, originalMessage: message } = meta?.driverAdapterError?.cause ?? {};
  if (message) return Object.assign(new Error(message), { code });
  return Error.isError(cause) ? unwrapDriverError(cause) : error;
}

// `cause` is omitted, because a driver's error contains the values of the row that failed.
function toUnavailableError(error: unknown): WebhookError {
  if (getSqlState(error) === '55P03') return new LockedError();
  return new WebhookError('store_unavailable', `The webhook store is unavailable: ${getErrorMessage(error)}`);
}
