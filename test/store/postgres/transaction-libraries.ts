import { AsyncLocalStorage } from 'node:async_hooks';
import { ClsPluginTransactional, Propagation, TransactionHost } from '@nestjs-cls/transactional';
import { TransactionalAdapterPrisma } from '@nestjs-cls/transactional-adapter-prisma';
import type { ModuleMetadata } from '@nestjs/common';
import { ClsModule } from 'nestjs-cls';
import pg from 'pg';
import type { Transaction } from 'sequelize';
import { DataSource } from 'typeorm';
import {
  addTransactionalDataSource,
  deleteDataSourceByName,
  initializeTransactionalContext,
  runInTransaction,
  StorageDriver,
} from 'typeorm-transactional';
import {
  fromMikroOrm,
  fromPrisma,
  fromSequelize,
  fromTypeOrm,
  type HostTransaction,
} from '../../../src/postgres.js';
import { createMikroOrm, createPrisma7Client, createSequelize } from './orms.js';

const POOL_SIZE = 4;

/** A library that keeps the current transaction in the async context. */
export interface TransactionLibrary {
  readonly imports?: ModuleMetadata['imports'];
  getCurrentTransaction(this: void): HostTransaction | undefined;
  runTransaction(work: () => Promise<unknown>): Promise<unknown>;
  /** Runs `work` after a savepoint in the current transaction, and rolls back to it if `work` rejects. */
  runSavepoint(work: () => Promise<unknown>): Promise<unknown>;
  close(): Promise<void>;
}

const createDataSource = (url: string) =>
  new DataSource({ type: 'postgres', driver: pg, url, poolSize: POOL_SIZE }).initialize();

class PrismaModule {}

export const TRANSACTION_LIBRARIES: Record<string, (url: string) => Promise<TransactionLibrary>> = {
  async '@nestjs-cls/transactional'(url) {
    const prisma = createPrisma7Client(url, POOL_SIZE);
    const prismaModule = {
      module: PrismaModule,
      providers: [{ provide: 'prisma', useValue: prisma }],
      exports: ['prisma'],
    };
    const adapter = new TransactionalAdapterPrisma<any>({
      prismaInjectionToken: 'prisma',
      sqlFlavor: 'postgresql',
      defaultTxOptions: { maxWait: 20_000, timeout: 20_000 },
    });
    const getHost = () => TransactionHost.getInstance<typeof adapter>();
    return {
      imports: [
        ClsModule.forRoot({
          global: true,
          plugins: [new ClsPluginTransactional({ imports: [prismaModule], adapter })],
        }),
      ],
      getCurrentTransaction: () => (getHost().isTransactionActive() ? fromPrisma(getHost().tx) : undefined),
      runTransaction: (work) => getHost().withTransaction(work),
      runSavepoint: (work) => getHost().withTransaction(Propagation.Nested, work),
      close: () => prisma.$disconnect(),
    };
  },

  async 'typeorm-transactional'(url) {
    initializeTransactionalContext({ storageDriver: StorageDriver.ASYNC_LOCAL_STORAGE });
    const source = addTransactionalDataSource(await createDataSource(url));
    return {
      getCurrentTransaction: () => (source.manager.queryRunner ? fromTypeOrm(source.manager) : undefined),
      runTransaction: (work) => runInTransaction(work),
      // This library's NESTED propagation starts a separate transaction, so the savepoint comes from TypeORM.
      runSavepoint: (work) => source.manager.transaction(work),
      close: () => source.destroy().then(() => void deleteDataSourceByName('default')),
    };
  },

  async MikroORM(url) {
    const orm = await createMikroOrm(url, POOL_SIZE);
    return {
      getCurrentTransaction: () => (orm.em.isInTransaction() ? fromMikroOrm(orm.em) : undefined),
      runTransaction: (work) => orm.em.fork().transactional(work),
      runSavepoint: (work) => orm.em.transactional(work),
      close: () => orm.close(),
    };
  },

  async Sequelize(url) {
    const sequelize = createSequelize(url, POOL_SIZE);
    const storage = new AsyncLocalStorage<Transaction>();
    const runTransaction = (work: () => Promise<unknown>) =>
      sequelize.transaction({ transaction: storage.getStore() }, (transaction) =>
        storage.run(transaction, work),
      );
    return {
      getCurrentTransaction: () => storage.getStore() && fromSequelize(storage.getStore()!),
      runTransaction,
      runSavepoint: runTransaction,
      close: () => sequelize.close(),
    };
  },
};
