export type { HostTransaction } from './model/host-transaction.js';
export { reencrypt, type ReencryptOptions } from './store/open-store.js';
export { copyStore, type CopyOptions, type CopyProgress } from './store/postgres/copy-store.js';
export {
  migrate,
  migrationSql,
  postgresStore,
  type MigrationSqlOptions,
  type PostgresPool,
  type PostgresStoreOptions,
} from './store/postgres/postgres-store.js';
export {
  fromDrizzle,
  fromKysely,
  fromMikroOrm,
  fromPrisma,
  fromSequelize,
  fromTypeOrm,
  type DrizzleTransaction,
  type KyselyTransaction,
  type MikroOrmEntityManager,
  type Prisma7Transaction,
  type Prisma8Transaction,
  type SequelizeTransaction,
  type TypeOrmTransaction,
} from './store/postgres/orm-adapters.js';
