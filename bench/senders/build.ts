// Loads the build under test: this checkout's dist/, or the baseline's if the runner set BENCH_BUILD_DIRECTORY.
// Nest is resolved from the same checkout, because dependency injection requires a single copy of it.
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

const buildDirectory = process.env.BENCH_BUILD_DIRECTORY ?? join(import.meta.dirname, '../..');
const require = createRequire(join(buildDirectory, 'package.json'));

/** Returns the URL of a package or relative path, resolved from the root of the checkout under test. */
export function resolveFromBuild(specifier: string): string {
  return pathToFileURL(require.resolve(specifier)).href;
}

export const { Module }: typeof import('@nestjs/common') = await import(resolveFromBuild('@nestjs/common'));
export const { NestFactory }: typeof import('@nestjs/core') = await import(resolveFromBuild('@nestjs/core'));
const build: typeof import('../../dist/index.js') = await import(resolveFromBuild('./dist/index.js'));
// The annotation keeps the unique symbol type, which destructuring would widen.
export const ALL_TENANTS: typeof build.ALL_TENANTS = build.ALL_TENANTS;
export const {
  JobEvents,
  reencrypt,
  sqliteStore,
  WebhookAdminModule,
  WebhookDelivery,
  WebhookHistory,
  WebhookManager,
  WebhookModule,
  WebhookPayload,
  WebhookPortal,
  WebhookRetryPolicy,
} = build;

/** Imported lazily, so that `pg` does not count towards the memory usage of SQLite runs. */
export function importPostgresEntryPoint(): Promise<typeof import('../../dist/postgres.js')> {
  return import(resolveFromBuild('./dist/postgres.js'));
}
