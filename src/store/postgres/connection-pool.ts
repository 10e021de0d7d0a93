import { performance } from 'node:perf_hooks';
import pg from 'pg';
import { runInRootContext } from '../../util/async-context.js';
import { IoTimeout } from '../../util/io-timeout.js';
import { getSqlState } from '../store.js';
import { cancelQuery, executeQuery, QueryTimeoutError } from './query.js';

export const CONNECT_TIMEOUT_MS = 5000;
const MAX_CONNECTIONS = 12;
/** How long an idle connection has to respond to validation before another is tried. */
const VALIDATION_TIMEOUT_MS = 1000;
const READ_ONLY_TRANSACTION = '25006';
/** SQLSTATE classes that describe the session or the server rather than the statement. */
const CONNECTION_FAILURE_STATES = /^(?:08|25|57P|58|XX)/;
const SERVER_TIMEOUT_SETTINGS = [
  'statement_timeout',
  'lock_timeout',
  'idle_in_transaction_session_timeout',
] as const;

export const READ_ONLY_QUERY = `select 1 where current_setting('transaction_read_only') = 'on'`;

export function createReadOnlyError(): Error {
  return Object.assign(new Error('PostgreSQL is read-only'), { code: READ_ONLY_TRANSACTION });
}

export function isReadOnlyError(error: unknown): boolean {
  return getSqlState(error) === READ_ONLY_TRANSACTION;
}

/** Whether the connection on which `error` occurred is in an unknown or unusable state. */
export function isConnectionFailure(error: unknown): boolean {
  return (
    (error as pg.DatabaseError).severity !== 'ERROR' || CONNECTION_FAILURE_STATES.test(getSqlState(error))
  );
}

/** Ignores the timeouts in `pg.defaults`, which the application chose for its own queries. */
class StoreClient extends pg.Client {
  constructor(config?: pg.ClientConfig) {
    super(config);
    const { connectionParameters } = this as unknown as { connectionParameters: pg.ClientConfig };
    for (const setting of SERVER_TIMEOUT_SETTINGS)
      if (connectionParameters[setting] === pg.defaults[setting]) connectionParameters[setting] = undefined;
  }
}

function ignoreError(): void {}

interface AcquiredClient {
  readonly client: pg.PoolClient;
  readonly isReadOnly: boolean;
}

/**
 * Provides validated connections from the application's pool or from the store's own. Every wait has a timeout,
 * whatever the pool's settings are, and a connection that cannot write is never returned to the pool.
 */
export class ConnectionPool {
  readonly #clientConfig: pg.PoolConfig;
  readonly #applicationPool: pg.Pool | undefined;
  #ownPool: pg.Pool | undefined;
  #isClosed = false;
  /** Replaced after any connection fails, since the others are usually connected to the same server. */
  #validatedClients = new WeakSet<pg.PoolClient>();
  readonly #connectTimes = new WeakMap<pg.PoolClient, number>();
  /** For each request that waits in the application's pool, the function that retries it. */
  readonly #pendingRequests = new Set<() => void>();
  readonly #cancellations = new Set<Promise<void>>();

  constructor(source: pg.Pool | string) {
    if (typeof source === 'string') {
      this.#clientConfig = {
        connectionString: source,
        Client: StoreClient,
        max: MAX_CONNECTIONS,
        fallback_application_name: 'nestjs-tenant-webhooks',
      };
    } else {
      // The pool's `password` option is not enumerable.
      this.#clientConfig = { ...source.options, password: source.options.password };
      // Without an error listener, the failure of an idle connection would end the process.
      this.#applicationPool = source
        .on('error', ignoreError)
        .on('connect', this.#recordConnectTime)
        .on('remove', this.#retryPendingRequests);
    }
    this.#clientConfig.keepAlive = true;
    this.#clientConfig.keepAliveInitialDelayMillis = 10_000;
  }

  /** The settings for a connection outside the pool. A getter, so that logging the store shows no password. */
  get clientConfig(): pg.PoolConfig {
    return this.#clientConfig;
  }

  /**
   * Runs `work` on one connection, outside the caller's async context, which the connection's socket and the pool's
   * timers would otherwise retain. Unless `allowReadOnly`, it rejects if the server is read-only.
   */
  runWithClient<Result>(
    allowReadOnly: boolean,
    work: (client: pg.PoolClient) => Promise<Result>,
  ): Promise<Result> {
    return runInRootContext(async () => {
      const { client, isReadOnly } = await this.#acquire();
      try {
        if (isReadOnly && !allowReadOnly) throw createReadOnlyError();
        const result = await work(client);
        this.#release(client, !isReadOnly);
        return result;
      } catch (error) {
        this.#releaseAfterError(client, error, !isReadOnly);
        throw error;
      }
    });
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all(this.#cancellations);
    this.#applicationPool
      ?.off('error', ignoreError)
      .off('connect', this.#recordConnectTime)
      .off('remove', this.#retryPendingRequests);
    await this.#ownPool?.end();
  }

  #acquire(): Promise<AcquiredClient> {
    return new Promise((resolve, reject) => {
      let isTimedOut = false;
      const timeout = new IoTimeout(CONNECT_TIMEOUT_MS, () => {
        isTimedOut = true;
        reject(new Error(`no connection to PostgreSQL was available within ${CONNECT_TIMEOUT_MS} ms`));
      });
      void this.#findUsableClient(() => isTimedOut)
        .then((acquired) => {
          if (acquired && isTimedOut) this.#release(acquired.client, !acquired.isReadOnly);
          else if (acquired) resolve(acquired);
        }, reject)
        .then(() => timeout.clear());
    });
  }

  /**
   * Discards idle connections until one passes validation. A new connection is not retried, because its result shows
   * the server's current state.
   */
  async #findUsableClient(isTimedOut: () => boolean): Promise<AcquiredClient | undefined> {
    const startedAt = performance.now();
    while (!isTimedOut()) {
      const client = await this.#requestClient();
      if (!client) continue;
      // A client that is checked out has no error listener.
      client.on('error', ignoreError);
      if (this.#validatedClients.has(client) && !isInTransaction(client))
        return { client, isReadOnly: false };
      const isNew = (this.#connectTimes.get(client) ?? -Infinity) >= startedAt;
      try {
        const timeoutMs = isNew ? CONNECT_TIMEOUT_MS : VALIDATION_TIMEOUT_MS;
        const isReadOnly = (await executeQuery(client, { text: READ_ONLY_QUERY }, timeoutMs)).length > 0;
        // A write inside that open transaction would succeed, but nothing would commit it.
        if (isInTransaction(client))
          throw new Error('the pool returned a connection with an open transaction');
        if (!isReadOnly) this.#validatedClients.add(client);
        if (!isReadOnly || isNew) return { client, isReadOnly };
        this.#release(client, false);
      } catch (error) {
        this.#destroy(client);
        if (isNew) throw error;
      }
    }
    return undefined;
  }

  /** Resolves with `undefined` if the request must be retried. */
  #requestClient(): Promise<pg.PoolClient | undefined> {
    const pool = this.#selectPool();
    return new Promise((resolve, reject) => {
      const retryRequest = (): void => resolve(undefined);
      // Returns false if the request has already been retried.
      const removePendingRequest = (): boolean =>
        pool !== this.#applicationPool || this.#pendingRequests.delete(retryRequest);
      if (pool === this.#applicationPool) this.#pendingRequests.add(retryRequest);
      pool.connect().then(
        (client) => (removePendingRequest() ? resolve(client) : client.release()),
        (error: Error) => {
          removePendingRequest();
          // The pool's `connectionTimeoutMillis` also counts event-loop stalls, so only CONNECT_TIMEOUT_MS is final.
          if (!getSqlState(error) && error.message.includes('timeout')) retryRequest();
          else reject(error);
        },
      );
    });
  }

  /**
   * Falls back to the store's own pool once the application has ended its pool, which it may do in `onModuleDestroy`,
   * before the results of requests in flight are stored.
   */
  #selectPool(): pg.Pool {
    if (this.#isClosed) throw new Error('the store is closed');
    if (this.#applicationPool && !this.#applicationPool.ending) return this.#applicationPool;
    return (this.#ownPool ??= this.#createOwnPool());
  }

  #createOwnPool(): pg.Pool {
    const pool = new pg.Pool({
      ...this.#clientConfig,
      min: 0,
      max: Math.min(this.#clientConfig.max ?? MAX_CONNECTIONS, MAX_CONNECTIONS),
      // Frees the pool's slot soon after the request that needed it has timed out.
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS + 100,
      allowExitOnIdle: true,
    });
    // The application's listeners may prepare each session, with SET ROLE for example. They include #recordConnectTime.
    for (const listener of this.#applicationPool?.listeners('connect') ?? [this.#recordConnectTime])
      pool.on('connect', listener as (client: pg.PoolClient) => void);
    return pool.on('error', ignoreError);
  }

  readonly #recordConnectTime = (client: pg.PoolClient): void => {
    this.#connectTimes.set(client, performance.now());
  };

  /** A pool that is ending never serves its queue. It emits no event for that, but it removes each of its clients. */
  readonly #retryPendingRequests = (): void => {
    if (!this.#applicationPool?.ending) return;
    for (const retryRequest of this.#pendingRequests) retryRequest();
    this.#pendingRequests.clear();
  };

  #releaseAfterError(client: pg.PoolClient, error: unknown, isWritable: boolean): void {
    if (!isConnectionFailure(error)) return this.#release(client, isWritable && !isInTransaction(client));
    this.#validatedClients = new WeakSet();
    if (!(error instanceof QueryTimeoutError)) return this.#release(client, false);
    // The client keeps its slot in the pool until its backend is free, which bounds the number of backends.
    const cancellation = cancelQuery(client, error.completion, this.#clientConfig)
      .catch(ignoreError)
      .then(() => {
        this.#cancellations.delete(cancellation);
        this.#destroy(client);
      });
    this.#cancellations.add(cancellation);
  }

  #destroy(client: pg.PoolClient): void {
    this.#release(client, false);
    // In pipeline mode, pg would wait for the query in progress before it closes the socket.
    client.connection.stream.destroy();
  }

  #release(client: pg.PoolClient, isReusable: boolean): void {
    client.release(!isReusable);
    client.off('error', ignoreError);
  }
}

function isInTransaction(client: pg.PoolClient): boolean {
  // Optional, because the application's pool may come from an older copy of pg than the store's.
  return (client.getTransactionStatus?.() ?? 'I') !== 'I';
}
