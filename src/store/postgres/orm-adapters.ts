import { createTransactionNotOpenError, type HostTransaction } from '../../model/host-transaction.js';

// These structural types declare only the members that the adapters use, so that no ORM has to be installed.

/** TypeORM's `QueryRunner`. */
export interface TypeOrmQueryRunner {
  readonly isTransactionActive: boolean;
  query(text: string, values?: unknown[]): Promise<unknown>;
}

/** What TypeORM's `transaction()` passes to its callback, or a `QueryRunner` that has started one. */
export type TypeOrmTransaction =
  TypeOrmQueryRunner | { readonly queryRunner?: TypeOrmQueryRunner | undefined };

/** What `$transaction()` passes to its callback, up to Prisma 7. */
export interface Prisma7Transaction {
  $queryRawUnsafe(text: string, ...values: unknown[]): PromiseLike<unknown>;
}

/** What `transaction()` passes to its callback, from Prisma 8. */
export interface Prisma8Transaction {
  readonly raw: {
    sql(
      strings: TemplateStringsArray,
      ...values: never[]
    ): { returnsRow(columns: never): { build(): unknown } };
  };
  query(plan: never): PromiseLike<unknown[]>;
}

/** What Drizzle's `transaction()` passes to its callback. */
export interface DrizzleTransaction {
  execute(query: never): PromiseLike<unknown>;
  rollback(): unknown;
}

/** What Kysely's `transaction().execute()` passes to its callback, or what `startTransaction()` returns. */
export interface KyselyTransaction {
  readonly isTransaction: boolean;
  executeQuery(query: never): Promise<{ rows: unknown[] }>;
}

/** A MikroORM 7 `EntityManager` that is in a transaction. */
export interface MikroOrmEntityManager {
  getTransactionContext(): unknown;
}

/** What Sequelize's `transaction()` passes to its callback, or resolves with. */
export interface SequelizeTransaction {
  commit(): unknown;
  afterCommit(callback: () => void): unknown;
}

/** The members of a Sequelize transaction that its type declarations omit. */
interface SequelizeTransactionState {
  readonly sequelize: { query(text: string, options: object): Promise<unknown[]> };
  /** The enclosing transaction of a savepoint. */
  readonly parent?: SequelizeTransactionState | undefined;
  readonly finished?: string | undefined;
}

/** For `enqueue`'s `transaction`, inside `dataSource.transaction((manager) => …)`. */
export function fromTypeOrm(transaction: TypeOrmTransaction): HostTransaction {
  const runner = (hasMember(transaction, 'queryRunner') ? transaction.queryRunner : transaction) as
    TypeOrmQueryRunner | undefined;
  return {
    async query(text, values) {
      // Checked on each query, because a runner remains usable after its transaction ends and would then autocommit.
      if (!runner?.isTransactionActive)
        throw createNoTransactionError('fromTypeOrm', 'dataSource.transaction()');
      return { rows: (await runner.query(text, values)) as unknown[] };
    },
  };
}

/** For `enqueue`'s `transaction`, inside `prisma.$transaction((tx) => …)` or Prisma 8's `db.transaction((tx) => …)`. */
export function fromPrisma(transaction: Prisma7Transaction | Prisma8Transaction): HostTransaction {
  // The root client has every member of a transaction, so only its connect method distinguishes it.
  const isClient = hasMember(transaction, '$connect') || hasMember(transaction, 'connect');
  if (!isClient && hasMember(transaction, '$queryRawUnsafe'))
    return fromPrisma7(transaction as Prisma7Transaction);
  if (!isClient && hasMember(transaction, 'raw')) return fromPrisma8(transaction as Prisma8Transaction);
  throw createNoTransactionError('fromPrisma', '$transaction() or, in Prisma 8, transaction()');
}

function fromPrisma7(transaction: Prisma7Transaction): HostTransaction {
  return {
    query: async (text, values) => ({
      rows: (await transaction.$queryRawUnsafe(text, ...values)) as unknown[],
    }),
  };
}

function fromPrisma8(transaction: Prisma8Transaction): HostTransaction {
  return {
    async query(text, values) {
      // Prisma 8 accepts only a tagged template. A `$1` inside double quotes is part of the schema name, not a parameter.
      const strings = text.split(/\$\d+(?=[^"]*(?:"[^"]*"[^"]*)*$)/);
      const statement = transaction.raw.sql(Object.assign(strings, { raw: strings }), ...(values as never[]));
      return {
        rows: await transaction.query(statement.returnsRow({ json: 'pg/text@1' } as never).build() as never),
      };
    },
  };
}

/** For `enqueue`'s `transaction`, inside `db.transaction((tx) => …)`, on node-postgres or Postgres.js. */
export function fromDrizzle(transaction: DrizzleTransaction): HostTransaction {
  if (!hasMember(transaction, 'rollback')) throw createNoTransactionError('fromDrizzle', 'db.transaction()');
  return {
    async query(sql, params) {
      const result = await transaction.execute({
        getSQL: () => ({ toQuery: () => ({ sql, params }) }),
      } as never);
      return Array.isArray(result) ? { rows: result } : (result as { rows: unknown[] });
    },
  };
}

/** For `enqueue`'s `transaction`, inside `db.transaction().execute((trx) => …)`. */
export function fromKysely(transaction: KyselyTransaction): HostTransaction {
  if (!hasMember(transaction, 'isTransaction'))
    throw createNoTransactionError('fromKysely', 'db.transaction().execute()');
  return {
    // The object that `CompiledQuery.raw()` returns.
    query: (sql, parameters) =>
      transaction.executeQuery({
        sql,
        parameters,
        query: { kind: 'RawNode', sqlFragments: [sql], parameters: [] },
        queryId: { queryId: 'webhooks' },
      } as never),
  };
}

/** For `enqueue`'s `transaction`, inside `em.transactional((em) => …)`, `@Transactional()` or after `em.begin()`. */
export function fromMikroOrm(entityManager: MikroOrmEntityManager): HostTransaction {
  const context = hasMember(entityManager, 'getTransactionContext') && entityManager.getTransactionContext();
  if (!hasMember(context, 'executeQuery'))
    throw createNoTransactionError('fromMikroOrm', "MikroORM 7's em.transactional()");
  // The context is a Kysely transaction. `em.execute` would inline the event's data into the SQL text, which MikroORM logs.
  return fromKysely(context as KyselyTransaction);
}

/** For `enqueue`'s `transaction`, inside `sequelize.transaction((transaction) => …)`. */
export function fromSequelize(transaction: SequelizeTransaction): HostTransaction {
  const createError = (): Error => createNoTransactionError('fromSequelize', 'sequelize.transaction()');
  if (!hasMember(transaction, 'afterCommit') || !hasMember(transaction, 'sequelize')) throw createError();
  const state = transaction as unknown as SequelizeTransactionState;
  return {
    async query(text, bind) {
      // Sequelize does not check the parents of a savepoint, whose connection may now serve another transaction.
      for (let level: SequelizeTransactionState | undefined = state; level; level = level.parent)
        if (level.finished) throw createError();
      // Sequelize reads `$name` as a parameter even inside a quoted schema name, unless it is written `$$name`.
      const escapedText = text.replaceAll(/"[^"]*"/g, (name) => name.replaceAll(/\B\$/g, '$$$$'));
      const options = { transaction, bind, type: 'SELECT', plain: false, supportsSearchPath: false };
      return { rows: await state.sequelize.query(escapedText, options) };
    },
  };
}

function hasMember<Name extends string>(value: unknown, name: Name): value is Record<Name, unknown> {
  return Boolean((value as Partial<Record<Name, unknown>> | undefined)?.[name]);
}

function createNoTransactionError(adapter: string, method: string): Error {
  return createTransactionNotOpenError(
    `${adapter} needs an open transaction: pass the argument that ${method} passes to its callback.`,
  );
}
