import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import type { Sql } from 'sql-template-tag';
import { IoTimeout } from '../../util/io-timeout.js';
import { toFieldName, toRecords } from '../record-mapping.js';

const CANCEL_REQUEST_COUNT = 3;
const CANCEL_INTERVAL_MS = 1000;
/** pg has no per-query value that disables an inherited `query_timeout`, so this is the longest timer delay. */
const MAX_TIMER_DELAY_MS = 2 ** 31 - 1;

const { INT2, INT4, INT8, FLOAT8, BYTEA } = pg.types.builtins;
const PARSERS = new Map<number, (text: string) => unknown>([
  ...[INT2, INT4, INT8, FLOAT8].map((oid) => [oid, Number] as const),
  [BYTEA, parseBytea],
]);

/** Independent of pg's global parsers, which the application may replace. Every bigint in the store fits a double. */
const TYPES = { getTypeParser: (oid: number) => PARSERS.get(oid) ?? String };

export interface Statement {
  readonly text: string;
  readonly values?: unknown[];
  /** Prepares the statement under this name. */
  readonly name?: string | undefined;
}

/** Members of pg's classes that `@types/pg` omits. */
interface ClientInternals {
  binary: boolean;
  readonly processID: number;
  readonly secretKey: number;
  readonly sslNegotiation?: string;
}
interface ConnectionInternals {
  connect(portOrPath: number | string, hostname?: string): void;
  requestSsl(): void;
  cancel(processId: number, secretKey: number): void;
}

/** The query may still be running on the server. `completion` resolves when it ends, with either outcome. */
export class QueryTimeoutError extends Error {
  constructor(
    timeoutMs: number,
    readonly completion: Promise<unknown>,
  ) {
    super(`PostgreSQL did not complete a query within ${timeoutMs} ms`);
  }
}

/** Reads both formats of the server's `bytea_output` setting. */
function parseBytea(text: string): Buffer {
  if (text.startsWith('\\x')) return Buffer.from(text.slice(2), 'hex');
  const unescapeByte = (_match: string, octal?: string): string =>
    octal ? String.fromCharCode(Number.parseInt(octal, 8)) : '\\';
  return Buffer.from(text.replace(/\\(?:\\|([0-7]{3}))/g, unescapeByte), 'latin1');
}

/** Runs a statement without the result format, parsers and `query_timeout` that `client` has inherited. */
export function sendQuery(
  client: pg.ClientBase,
  { text, values, name }: Statement,
  rowMode?: 'array',
): Promise<pg.QueryResult> {
  const internals = client as unknown as ClientInternals;
  const { binary } = internals;
  // pg reads this synchronously in query(), and a query's own `binary: false` does not override it.
  internals.binary = false;
  try {
    return client.query({
      text,
      values,
      name,
      types: TYPES,
      rowMode,
      query_timeout: MAX_TIMER_DELAY_MS,
    } as pg.QueryConfig);
  } finally {
    internals.binary = binary;
  }
}

/** Resolves with the rows of the last statement in `statement`. */
export async function executeQuery<Row>(
  client: pg.ClientBase,
  statement: Statement,
  timeoutMs: number,
): Promise<Row[]> {
  return toResultRecords((await sendWithTimeout(client, statement, timeoutMs)).at(-1)!);
}

/** Resolves with the rows of each statement in `text`. */
export async function executeScript(
  client: pg.ClientBase,
  text: string,
  timeoutMs: number,
): Promise<unknown[][]> {
  return (await sendWithTimeout(client, { text }, timeoutMs)).map(toResultRecords);
}

/** For a script, because PostgreSQL accepts parameters only with a single statement. */
export function inlineParameters({ strings, values }: Sql): string {
  return strings.reduce((text, part, index) => {
    const value = values[index - 1] as string | number | null;
    return text + (value === null ? 'null' : pg.escapeLiteral(String(value))) + part;
  });
}

function toResultRecords<Row>({ fields, rows }: pg.QueryResult): Row[] {
  return toRecords(
    fields.map(({ name }) => toFieldName(name)),
    rows as unknown[][],
  );
}

/** Rejects with `QueryTimeoutError` after `timeoutMs`, which may be `Infinity`. */
function sendWithTimeout(
  client: pg.ClientBase,
  statement: Statement,
  timeoutMs: number,
): Promise<pg.QueryResult[]> {
  return new Promise((resolve, reject) => {
    const completion: Promise<unknown> = sendQuery(client, statement, 'array')
      // For text with several statements, pg resolves with an array of results.
      .then((result) => resolve([result].flat()), reject)
      .then(() => timeout?.clear());
    const timeout = Number.isFinite(timeoutMs)
      ? new IoTimeout(timeoutMs, () => reject(new QueryTimeoutError(timeoutMs, completion)))
      : undefined;
  });
}

/**
 * Asks the server to cancel the query that `client` is running, and waits a bounded time for `completion`. Closing the
 * socket is not enough: a backend that waits for a lock does not read it. `client` must stay open meanwhile, because
 * PgBouncer routes a cancel request only for a connected client. The request is repeated, because a load balancer may
 * route it to another server.
 */
export async function cancelQuery(
  client: pg.Client,
  completion: Promise<unknown>,
  { stream }: pg.ClientConfig,
): Promise<void> {
  const { processID, secretKey, sslNegotiation } = client as unknown as ClientInternals;
  const { host, port, ssl } = client;
  using cleanup = new DisposableStack();
  for (let requestCount = 0; requestCount < CANCEL_REQUEST_COUNT; requestCount++) {
    const connection = new pg.Connection({ ssl, sslNegotiation, stream } as pg.ConnectionConfig);
    const protocol = connection as unknown as ConnectionInternals;
    cleanup.defer(() => connection.stream.destroy());
    connection.on('error', () => undefined);
    if (ssl && sslNegotiation !== 'direct') connection.on('connect', () => protocol.requestSsl());
    connection.on(ssl ? 'sslconnect' : 'connect', () => protocol.cancel(processID, secretKey));
    if (host.startsWith('/')) protocol.connect(`${host}/.s.PGSQL.${port}`);
    else protocol.connect(port, host);
    // The server must close the cancel connection first, as it does for libpq. PgBouncer 1.18 exits with a fatal error
    // if a client disconnects while its cancel request is being forwarded.
    const closeSignal = new Promise((resolve) => connection.once('end', resolve));
    const isComplete = Promise.all([completion, closeSignal]).then(() => true);
    if (await Promise.race([isComplete, sleep(CANCEL_INTERVAL_MS, false, { ref: false })])) return;
  }
}
