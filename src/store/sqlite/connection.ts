import { DatabaseSync, type SQLInputValue, type StatementSync } from 'node:sqlite';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import type { Sql } from 'sql-template-tag';
import { buildTableNames, runStepsSequentially, type BatchSteps, type Database } from '../database.js';
import { toFieldName, toRecords } from '../record-mapping.js';
import { sqliteDialect } from './dialect.js';

const BUSY_TIMEOUT_MS = 10_000;
const SQLITE_BUSY = 5;

/** One SQLite connection. Transactions await between statements, so all calls are queued and run one at a time. */
export class SqliteConnection implements Database {
  readonly tables = buildTableNames('');
  readonly dialect = sqliteDialect;
  private readonly sqlite: DatabaseSync;
  private readonly statements = new LRUCache<string, { prepared: StatementSync; fieldNames: string[] }>({
    max: 200,
    memoMethod: (text) => {
      const prepared = this.sqlite.prepare(text, { returnArrays: true });
      return { prepared, fieldNames: prepared.columns().map(({ name }) => toFieldName(name)) };
    },
  });
  private queueTail: Promise<unknown> = Promise.resolve();
  private readonly transactionDatabase: Database = {
    tables: this.tables,
    dialect: this.dialect,
    query: async (statement) => this.execute(statement),
    transaction: (work) => work(this.transactionDatabase),
    runBatch: (steps) => runStepsSequentially(this.transactionDatabase, steps),
  };

  constructor(path: string, options: { readOnly?: boolean } = {}) {
    this.sqlite = new DatabaseSync(path, options);
  }

  query<Row>(statement: Sql): Promise<Row[]> {
    return this.runExclusively((deadline) => retryWhileBusy(deadline, () => this.execute<Row>(statement)));
  }

  transaction<Result>(work: (tx: Database) => Promise<Result>): Promise<Result> {
    return this.runExclusively(async (deadline) => {
      // A deferred transaction would fail on its first write if another process had written since its first read.
      await retryWhileBusy(deadline, () => this.sqlite.exec('begin immediate'));
      try {
        const result = await work(this.transactionDatabase);
        await retryWhileBusy(deadline, () => this.sqlite.exec('commit'));
        return result;
      } finally {
        // After some errors, such as a full disk, SQLite has already rolled back.
        if (this.sqlite.isTransaction) this.sqlite.exec('rollback');
      }
    });
  }

  runBatch<Results extends unknown[]>(steps: BatchSteps<Results>): Promise<Results> {
    return runStepsSequentially(this, steps);
  }

  close(): Promise<void> {
    return this.runExclusively(async () => this.sqlite.close());
  }

  private execute<Row>(statement: Sql): Row[] {
    const { prepared, fieldNames } = this.statements.memo(statement.sql);
    const rows: unknown = prepared.all(...(statement.values as SQLInputValue[]));
    return toRecords(fieldNames, rows as unknown[][]);
  }

  private runExclusively<Result>(work: (deadline: number) => Promise<Result>): Promise<Result> {
    const deadline = performance.now() + BUSY_TIMEOUT_MS;
    const result = this.queueTail.then(() => work(deadline));
    this.queueTail = result.catch(() => undefined);
    return result;
  }
}

// Replaces SQLite's busy handler, which backs off to 100 ms and so starves this process while another writes
// continuously. That handler is also not called for the switch to WAL mode.
async function retryWhileBusy<Result>(deadline: number, work: () => Result): Promise<Result> {
  for (;;) {
    try {
      return work();
    } catch (error) {
      const { errcode = 0 } = error as { errcode?: number };
      if ((errcode & 0xff) !== SQLITE_BUSY || performance.now() > deadline) throw error;
      await sleep(1);
    }
  }
}
