import { performance } from 'node:perf_hooks';
import type pg from 'pg';
import type { Sql } from 'sql-template-tag';
import { WebhookError } from '../../model/errors.js';
import { runStepsSequentially, type BatchSteps, type Database } from '../database.js';
import { getSqlState } from '../store.js';
import {
  createReadOnlyError,
  isConnectionFailure,
  isReadOnlyError,
  READ_ONLY_QUERY,
  type ConnectionPool,
} from './connection-pool.js';
import type { PostgresSchema } from './dialect.js';
import { executeQuery, executeScript, inlineParameters, QueryTimeoutError, type Statement } from './query.js';

export const QUERY_TIMEOUT_MS = 15_000;
/** The server ends a session whose transaction is idle for this long, which releases the locks of a stalled process. */
const IDLE_TRANSACTION_TIMEOUT_MS = 10_000;
const MAX_TRANSACTION_RETRIES = 3;
const DEADLOCK = '40P01';
const SERIALIZATION_FAILURE = '40001';
const IDLE_TRANSACTION_TIMEOUT = '25P03';

// Every setting is local, so that none remains on a pooled server connection after the transaction.
const BEGIN = `begin isolation level read committed;
  set local idle_in_transaction_session_timeout = ${IDLE_TRANSACTION_TIMEOUT_MS}; set local jit = off`;
// Forces index scans: every query in a transaction has an index, and a queue table's statistics are always stale.
const BEGIN_OPERATION = `${BEGIN}; set local enable_seqscan = off; set local enable_bitmapscan = off`;

export interface ConnectionMode {
  readonly beginStatement: string;
  readonly queryTimeoutMs: number;
  /** Whether reads may run on a read-only server, whose data may be stale. */
  readonly allowReadOnly: boolean;
}

export const CONNECTION_MODES = {
  /** A stale read here would drop an event for a registration that the standby does not have yet. */
  delivery: { beginStatement: BEGIN_OPERATION, queryTimeoutMs: QUERY_TIMEOUT_MS, allowReadOnly: false },
  management: { beginStatement: BEGIN_OPERATION, queryTimeoutMs: QUERY_TIMEOUT_MS, allowReadOnly: true },
  /** A migration's duration grows with the data, and other processes must wait for it at boot. */
  migration: {
    beginStatement: `${BEGIN}; set local statement_timeout = 0; set local lock_timeout = 0`,
    queryTimeoutMs: Infinity,
    allowReadOnly: true,
  },
} as const satisfies Record<string, ConnectionMode>;

/** Returns a `Database` that runs in an open transaction. The caller commits or rolls back that transaction. */
export function wrapTransaction(schema: PostgresSchema, query: Database['query']): Database {
  const tx: Database = {
    tables: schema.tables,
    dialect: schema.dialect,
    query,
    transaction: (work) => work(tx),
    runBatch: (steps) => runStepsSequentially(tx, steps),
  };
  return tx;
}

/** The server rolled a transaction back because this process's event loop was blocked. */
class TransactionExpiredError extends Error {
  constructor() {
    super(`PostgreSQL ended a transaction that was idle for ${IDLE_TRANSACTION_TIMEOUT_MS} ms`);
  }
}

/** Runs statements and transactions on a pool, and retries those that are known to have rolled back. */
export class PostgresConnection implements Database {
  readonly tables: Database['tables'];
  readonly dialect: Database['dialect'];

  constructor(
    private readonly pool: ConnectionPool,
    private readonly schema: PostgresSchema,
    private readonly mode: ConnectionMode,
  ) {
    this.tables = schema.tables;
    this.dialect = schema.dialect;
  }

  async query<Row>(statement: Sql): Promise<Row[]> {
    try {
      return await this.runWithClient((client) => this.execute<Row>(client, statement));
    } catch (error) {
      // A statement outside a transaction uses the database's default isolation level, which may be stricter.
      if (![DEADLOCK, SERIALIZATION_FAILURE].includes(getSqlState(error))) throw error;
      return this.transaction((tx) => tx.query<Row>(statement));
    }
  }

  transaction<Result>(work: (tx: Database) => Promise<Result>): Promise<Result> {
    return this.retryAfterRollback((client) => this.runTransaction(client, work));
  }

  async runBatch<Results extends unknown[]>(steps: BatchSteps<Results>): Promise<Results> {
    const statements: string[] = [];
    const script = Promise.withResolvers<unknown[][]>();
    const tx = wrapTransaction(this.schema, async <Row>(statement: Sql) => {
      const index = statements.push(inlineParameters(statement)) - 1;
      return (await script.promise)[index] as Row[];
    });
    const results = Promise.all(steps.map((step) => step(tx)));
    const text = [this.mode.beginStatement, ...statements, 'commit'].join(';\n');
    script.resolve(
      this.retryAfterRollback(async (client) => {
        try {
          return (await executeScript(client, text, this.mode.queryTimeoutMs)).slice(
            -statements.length - 1,
            -1,
          );
        } catch (error) {
          if (!isConnectionFailure(error)) await rollBack(client);
          throw error;
        }
      }),
    );
    return (await Promise.all([results, script.promise]))[0] as Results;
  }

  /** Rejects if the server is read-only. */
  assertWritable(): Promise<void> {
    return this.runWithClient(async (client) => {
      if ((await this.execute(client, { text: READ_ONLY_QUERY })).length > 0) throw createReadOnlyError();
    });
  }

  private async retryAfterRollback<Result>(
    work: (client: pg.PoolClient) => Promise<Result>,
  ): Promise<Result> {
    for (let retryCount = 0; ; retryCount++) {
      try {
        return await this.runWithClient(work);
      } catch (error) {
        const isRetryable = getSqlState(error) === DEADLOCK || error instanceof TransactionExpiredError;
        if (!isRetryable || retryCount === MAX_TRANSACTION_RETRIES) throw error;
      }
    }
  }

  private async runTransaction<Result>(
    client: pg.PoolClient,
    work: (tx: Database) => Promise<Result>,
  ): Promise<Result> {
    const startedAt = performance.now();
    let isCommitSent = false;
    try {
      await executeQuery(client, { text: this.mode.beginStatement }, QUERY_TIMEOUT_MS);
      const result = await work(wrapTransaction(this.schema, (statement) => this.execute(client, statement)));
      // Checks that the session has not expired. If `commit` found the socket closed, its outcome would be unknown.
      if (performance.now() - startedAt >= IDLE_TRANSACTION_TIMEOUT_MS)
        await this.execute(client, { text: 'select' });
      isCommitSent = true;
      await this.execute(client, { text: 'commit' });
      return result;
    } catch (error) {
      if (!isConnectionFailure(error)) {
        await rollBack(client);
        throw error;
      }
      // The server's reason for ending the session is lost if it arrives between two queries.
      const mayHaveExpired =
        !isCommitSent &&
        !(error instanceof QueryTimeoutError || error instanceof WebhookError) &&
        performance.now() - startedAt >= IDLE_TRANSACTION_TIMEOUT_MS;
      throw mayHaveExpired || getSqlState(error) === IDLE_TRANSACTION_TIMEOUT
        ? new TransactionExpiredError()
        : error;
    }
  }

  /**
   * Retries once if the server has become read-only since the connection was validated. That error makes the pool
   * validate its other connections again.
   */
  private async runWithClient<Result>(work: (client: pg.PoolClient) => Promise<Result>): Promise<Result> {
    let hasStarted = false;
    try {
      return await this.pool.runWithClient(this.mode.allowReadOnly, (client) => {
        hasStarted = true;
        return work(client);
      });
    } catch (error) {
      if (!hasStarted || !isReadOnlyError(error)) throw error;
      return this.pool.runWithClient(false, work);
    }
  }

  private execute<Row>(client: pg.PoolClient, statement: Statement): Promise<Row[]> {
    return executeQuery(client, statement, this.mode.queryTimeoutMs);
  }
}

/** If this fails, the pool discards the connection, because it is still in a transaction. */
async function rollBack(client: pg.PoolClient): Promise<void> {
  await executeQuery(client, { text: 'rollback' }, QUERY_TIMEOUT_MS).catch(() => undefined);
}
