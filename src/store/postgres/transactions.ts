import type pg from 'pg';
import sql, { empty, raw, type Sql } from 'sql-template-tag';
import { createProgrammingError, getErrorMessage } from '../../model/errors.js';
import { createTransactionNotOpenError, type HostTransaction } from '../../model/host-transaction.js';
import type { Database } from '../database.js';
import { toFieldName } from '../record-mapping.js';
import { unwrapDriverError, getSqlState } from '../store.js';
import { wrapTransaction } from './connection.js';
import { buildChainedClauses, type PostgresSchema } from './dialect.js';
import { chooseStatementName, SESSION_STATE } from './prepared-statements.js';
import { sendQuery, type Statement } from './query.js';

const NOT_A_TRANSACTION_MESSAGE =
  'transaction must be the pg client that ran BEGIN, not a pool, or what fromTypeOrm, fromPrisma, fromDrizzle, fromKysely, fromMikroOrm or fromSequelize returns.';

/** Appears in the server's error when a statement runs outside the expected transaction. */
const GUARD_MARKER = 'webhooks_transaction_is_not_open';
const TRANSACTION_ID = raw('pg_current_xact_id()::text');

/** The codes with which Prisma 7, Prisma 8 and Postgres.js reject a query in a transaction that has ended. */
const TRANSACTION_ENDED_CODES = new Set([
  'P2028',
  'RUNTIME.TRANSACTION_CLOSED',
  'UNSAFE_TRANSACTION',
  'TRANSACTION_ROLLED_BACK',
]);
/** The errors of Kysely and Sequelize have no code. */
const TRANSACTION_ENDED_MESSAGE =
  /^(?:Transaction is already|Connection is already released|\w+ has been called on this transaction)/;

interface ApplicationClient extends HostTransaction {
  getTransactionStatus?(): string | null;
}

function isTransactionEndedError(error: unknown): boolean {
  const message = getErrorMessage(error);
  return (
    message.includes(GUARD_MARKER) ||
    TRANSACTION_ENDED_CODES.has(getSqlState(error)) ||
    TRANSACTION_ENDED_MESSAGE.test(message)
  );
}

/** An expression that makes its whole statement fail in any transaction but `transactionId`. */
function buildTransactionGuard(transactionId: string): Sql {
  return sql`(case when ${TRANSACTION_ID} = ${transactionId}::text then '0' else '${raw(GUARD_MARKER)}' end)::integer::text`;
}

/**
 * The application's own transaction as a `Database`. Each row is returned as JSON text, so the result depends on
 * neither the driver's type parsers nor a plugin that renames columns.
 *
 * Most libraries do not report whether their transaction is still open, so the server checks it, with no extra round
 * trip: the first statement, a read, also returns the transaction's id, and each later one fails unless it has that id.
 */
export function wrapApplicationTransaction(transaction: unknown, schema: PostgresSchema): Database {
  const client = transaction as ApplicationClient | null;
  // A pool would run each statement on any of its connections, outside the transaction.
  if (typeof client?.query !== 'function' || 'totalCount' in client)
    throw createProgrammingError(NOT_A_TRANSACTION_MESSAGE);
  // A pg client that has never connected would queue the query indefinitely.
  if (client.getTransactionStatus?.() === null) throw createTransactionNotOpenError();

  const queryJson = async (statement: Statement): Promise<string[]> => {
    try {
      const { rows } = await (client.getTransactionStatus
        ? sendQuery(client as pg.Client, statement)
        : client.query(statement.text, statement.values!));
      if (!Array.isArray(rows)) throw createProgrammingError(NOT_A_TRANSACTION_MESSAGE);
      return (rows as { json: string }[]).map(({ json }) => json);
    } catch (error) {
      throw isTransactionEndedError(unwrapDriverError(error)) ? createTransactionNotOpenError() : error;
    }
  };

  let transactionId: string | undefined;
  let sessionState: string[] = [];
  const queryFirstClause = async <Row>(clauses: Sql, mayPrepare = false): Promise<Row[]> => {
    const lastRow =
      transactionId === undefined
        ? sql`${TRANSACTION_ID} ${client.getTransactionStatus ? sql`|| ' ' || ${SESSION_STATE}` : empty}`
        : buildTransactionGuard(transactionId);
    const { text, values } =
      sql`with ${clauses} select to_json(first)::text as json from first union all select ${lastRow}`;
    const name = mayPrepare ? chooseStatementName(client as pg.Client, text, sessionState) : undefined;
    const rows = await queryJson({ text, values, name });
    const lastValue = rows.pop();
    if (transactionId === undefined) {
      if (client.getTransactionStatus?.() === 'I') throw createTransactionNotOpenError();
      [transactionId, ...sessionState] = lastValue?.split(' ') ?? [];
    }
    return rows.map((json) => {
      const columns = Object.entries(JSON.parse(json) as object);
      return Object.fromEntries(columns.map(([name, value]) => [toFieldName(name), value])) as Row;
    });
  };

  const dialect: Database['dialect'] = {
    ...schema.dialect,
    chainStatements: (_db, ...steps) => queryFirstClause(buildChainedClauses(...steps), true),
    // The application's own `lock_timeout` applies, and its transaction's settings are never changed.
    setLockTimeout: () => Promise.resolve(),
  };
  return wrapTransaction({ ...schema, dialect }, (statement) =>
    queryFirstClause(sql`first as (${statement})`),
  );
}
