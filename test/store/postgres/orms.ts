import { createRequire } from 'node:module';
import { MikroORM } from '@mikro-orm/postgresql';
import { PrismaPg } from '@prisma/adapter-pg';
import { defineContract, postgres15, postgresDriver } from '@prisma/orm-postgres/contract-builder';
import prisma8 from '@prisma/orm-postgres/runtime';
import { drizzle } from 'drizzle-orm/node-postgres';
import { drizzle as drizzleOnPostgresJs } from 'drizzle-orm/postgres-js';
import { CamelCasePlugin, Kysely, PostgresDialect, sql } from 'kysely';
import pg from 'pg';
import postgresJs from 'postgres';
import { Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';
import {
  fromDrizzle,
  fromKysely,
  fromMikroOrm,
  fromPrisma,
  fromSequelize,
  fromTypeOrm,
  type HostTransaction,
} from '../../../src/postgres.js';

type TransactionCallback = (
  transaction: HostTransaction,
  execute: (text: string) => PromiseLike<unknown>,
) => Promise<void>;

/** A database library that an application may use, with a pool of one connection. */
export interface Orm {
  transaction(work: TransactionCallback): Promise<unknown>;
  /** Adapts the library's root object, which is not a transaction. */
  adaptRoot(): HostTransaction;
  [Symbol.asyncDispose](): Promise<void>;
}

const createSingleConnectionPool = (connectionString: string, config: pg.PoolConfig = {}) =>
  new pg.Pool({ connectionString, max: 1, ...config });

export const createMikroOrm = (clientUrl: string, poolSize: number) =>
  MikroORM.init({
    clientUrl,
    entities: [],
    discovery: { warnWhenNoEntities: false },
    pool: { min: 0, max: poolSize },
  });

export const createSequelize = (url: string, poolSize: number) =>
  new Sequelize(url, { dialectModule: pg, logging: false, pool: { max: poolSize } });

/** Builds the client that `prisma generate` writes for a schema with no models, so that tests need no generation step. */
export function createPrisma7Client(url: string, poolSize: number) {
  const loadRuntimeModule = (name: string) =>
    createRequire(import.meta.url)(`@prisma/client/runtime/${name}.js`);
  const PrismaClient = loadRuntimeModule('client').getPrismaClient({
    clientVersion: 'test',
    engineVersion: 'test',
    activeProvider: 'postgresql',
    previewFeatures: [],
    inlineSchema: 'datasource db {\n provider = "postgresql"\n}\n',
    runtimeDataModel: { models: {}, enums: {}, types: {} },
    parameterizationSchema: { strings: [], graph: 'AAAA' },
    compilerWasm: {
      importName: './query_compiler_fast_bg.js',
      getRuntime: async () => loadRuntimeModule('query_compiler_fast_bg.postgresql'),
      getQueryCompilerWasmModule: async () =>
        new (globalThis as any).WebAssembly.Module(
          Buffer.from(loadRuntimeModule('query_compiler_fast_bg.postgresql.wasm-base64').wasm, 'base64'),
        ),
    },
  });
  return new PrismaClient({ adapter: new PrismaPg({ connectionString: url, max: poolSize }) });
}

export const ORMS: Record<string, (url: string) => Orm | Promise<Orm>> = {
  'pg, with custom type parsers'(url) {
    const pool = createSingleConnectionPool(url, {
      types: { getTypeParser: (oid: number) => (oid === 25 ? String : (text: string) => ({ text })) },
    });
    return {
      async transaction(work) {
        const client = await pool.connect();
        try {
          await client.query('begin');
          await work(client, (text) => client.query(text));
          await client.query('commit');
        } catch (error) {
          await client.query('rollback');
          throw error;
        } finally {
          client.release();
        }
      },
      adaptRoot: () => pool,
      [Symbol.asyncDispose]: () => pool.end(),
    };
  },

  async TypeORM(url) {
    const source = await new DataSource({ type: 'postgres', driver: pg, url, poolSize: 1 }).initialize();
    return {
      transaction: (work) => source.transaction((tx) => work(fromTypeOrm(tx), (text) => tx.query(text))),
      adaptRoot: () => fromTypeOrm(source.manager),
      [Symbol.asyncDispose]: () => source.destroy(),
    };
  },

  async MikroORM(url) {
    const orm = await createMikroOrm(url, 1);
    return {
      transaction: (work) =>
        orm.em.fork().transactional((em) => work(fromMikroOrm(em), (text) => em.execute(text))),
      adaptRoot: () => fromMikroOrm(orm.em),
      [Symbol.asyncDispose]: () => orm.close(),
    };
  },

  Sequelize(url) {
    const sequelize = createSequelize(url, 1);
    return {
      transaction: (work) =>
        sequelize.transaction((transaction) =>
          work(fromSequelize(transaction), (text) => sequelize.query(text, { transaction })),
        ),
      adaptRoot: () => fromSequelize(sequelize as never),
      [Symbol.asyncDispose]: () => sequelize.close(),
    };
  },

  'Prisma 7'(url) {
    const prisma = createPrisma7Client(url, 1);
    return {
      transaction: (work) =>
        prisma.$transaction((tx: any) => work(fromPrisma(tx), (text) => tx.$executeRawUnsafe(text)), {
          maxWait: 20_000,
          timeout: 20_000,
        }),
      adaptRoot: () => fromPrisma(prisma),
      [Symbol.asyncDispose]: () => prisma.$disconnect(),
    };
  },

  'Prisma 8'(url) {
    const contract = defineContract({ requiredCapabilities: [...postgres15, ...postgresDriver] }, () => ({
      models: {},
    }));
    const pool = createSingleConnectionPool(url);
    const db = prisma8({ contract, pg: pool, verifyContractSignature: false });
    const buildPlan = (text: string) =>
      db.raw
        .sql(Object.assign([text], { raw: [text] }))
        .affectedCount()
        .build();
    return {
      transaction: (work) =>
        db.transaction((tx) => work(fromPrisma(tx), (text) => tx.execute(buildPlan(text)))),
      adaptRoot: () => fromPrisma(db),
      [Symbol.asyncDispose]: () => db.close().then(() => pool.end()),
    };
  },

  'Drizzle on node-postgres'(url) {
    const db = drizzle(createSingleConnectionPool(url));
    return {
      transaction: (work) => db.transaction((tx) => work(fromDrizzle(tx), (text) => tx.execute(text))),
      adaptRoot: () => fromDrizzle(db as never),
      [Symbol.asyncDispose]: () => db.$client.end(),
    };
  },

  'Drizzle on Postgres.js'(url) {
    const db = drizzleOnPostgresJs(postgresJs(url, { max: 1 }));
    return {
      transaction: (work) => db.transaction((tx) => work(fromDrizzle(tx), (text) => tx.execute(text))),
      adaptRoot: () => fromDrizzle(db as never),
      [Symbol.asyncDispose]: () => db.$client.end(),
    };
  },

  'Kysely, with camel-case columns'(url) {
    const dialect = new PostgresDialect({ pool: createSingleConnectionPool(url) });
    const db = new Kysely({ dialect, plugins: [new CamelCasePlugin()] });
    return {
      transaction: (work) =>
        db.transaction().execute((tx) => work(fromKysely(tx), (text) => sql.raw(text).execute(tx))),
      adaptRoot: () => fromKysely(db),
      [Symbol.asyncDispose]: () => db.destroy(),
    };
  },
};
