import { hash } from 'node:crypto';
import { join } from 'node:path';
import type { DynamicModule, INestApplicationContext, Type } from '@nestjs/common';
import type { RegistrationInput, WebhookModuleOptions } from '../../dist/index.js';
import type { RunConfig } from '../harness/benchmark-run.ts';
import { usesSqlite } from '../harness/implementations.ts';
import {
  ALL_TENANTS,
  importPostgresEntryPoint,
  Module,
  NestFactory,
  reencrypt,
  sqliteStore,
  WebhookManager,
  WebhookModule,
} from './build.ts';
import type { Sender } from './sender.ts';

/** The default name of the SQLite file or PostgreSQL schema. */
export const DEFAULT_STORE_NAME = 'webhooks';
export const NEST_OPTIONS = { logger: ['error' as const, 'fatal' as const], abortOnError: false };

interface ProductContext {
  readonly config: RunConfig;
  readonly receiver: { readonly ca: string };
}

interface ProductOptions extends WebhookModuleOptions {
  readonly storeName?: string;
}

export interface Product extends Sender {
  readonly app: INestApplicationContext;
  readonly manager: InstanceType<typeof WebhookManager>;
  /** Registers an additional endpoint for a tenant. */
  addEndpoint(tenantId: string, registration: RegistrationInput): Promise<unknown>;
}

export function getSqlitePath(config: RunConfig, storeName: string): string {
  return join(config.directory, `${storeName}.db`);
}

async function createPostgresOptions(config: RunConfig, storeName: string) {
  const { postgresStore } = await importPostgresEntryPoint();
  return {
    store: postgresStore({ connectionString: config.url, schema: storeName }),
    encryptionKeys: [hash('sha256', config.directory, 'base64')],
  };
}

/** Encrypts the rows that a seed has written with SQL. */
export async function encryptPostgresStore(config: RunConfig, storeName: string): Promise<void> {
  const { store, encryptionKeys } = await createPostgresOptions(config, storeName);
  await reencrypt(store, { encryptionKeys });
}

/**
 * Creates an application's root module. It uses the product's defaults, except for the store and an egress gate that
 * allows loopback addresses.
 */
export async function createAppModule(
  { config, receiver }: ProductContext,
  { storeName = DEFAULT_STORE_NAME, ...options }: ProductOptions,
  ...imports: DynamicModule[]
): Promise<Type> {
  const storage = usesSqlite(config.implementation)
    ? { store: sqliteStore({ path: getSqlitePath(config, storeName) }) }
    : await createPostgresOptions(config, storeName);
  const egress = { allow: ['127.0.0.0/8'], ca: receiver.ca };
  class AppModule {}
  Module({ imports: [WebhookModule.forRoot({ ...storage, egress, ...options }), ...imports] })(AppModule);
  return AppModule;
}

export function wrapApplication(app: INestApplicationContext): Product {
  const manager = app.get(WebhookManager);
  return {
    app,
    manager,
    register: (tenantId, endpoint) => manager.register({ tenantId }, { id: 'main', ...endpoint }),
    addEndpoint: (tenantId, registration) => manager.register({ tenantId }, registration),
    enqueue: (tenantId, event, transaction) =>
      manager.enqueue({ tenantId }, event, transaction && { transaction }),
    enqueueMany: (events) => manager.enqueueMany(ALL_TENANTS, events),
  };
}

export async function startProduct(context: ProductContext, options: ProductOptions = {}): Promise<Product> {
  return wrapApplication(
    await NestFactory.createApplicationContext(await createAppModule(context, options), NEST_OPTIONS),
  );
}
