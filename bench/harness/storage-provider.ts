import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import {
  findFreePort,
  queryOnce,
  startPostgres,
  type PostgresServer,
} from '../../test/support/postgres-server.ts';
import { usesSqlite, type Implementation } from './implementations.ts';
import type { Storage } from './benchmark-run.ts';

/** Creates empty storage for each run, with fsync on every commit. Starts PostgreSQL and Redis on demand. */
export class StorageProvider {
  #postgres: Promise<PostgresServer> | undefined;
  #databaseCount = 0;

  async createStorage(implementation: Implementation): Promise<Storage & AsyncDisposable> {
    await using stack = new AsyncDisposableStack();
    const directory = mkdtempSync(join(tmpdir(), 'webhooks-bench-'));
    stack.defer(() => rmSync(directory, { recursive: true }));
    let url = '';
    if (implementation.startsWith('bullmq')) url = await startRedis(directory, stack);
    else if (!usesSqlite(implementation)) url = await this.#createDatabase(stack);
    const resources = stack.move();
    return { directory, url, [Symbol.asyncDispose]: () => resources.disposeAsync() };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await (await this.#postgres?.catch(() => undefined))?.stop();
  }

  async #createDatabase(stack: AsyncDisposableStack): Promise<string> {
    const name = `run_${++this.#databaseCount}`;
    const server = await (this.#postgres ??= startPostgres({
      own: true,
      settings: { shared_buffers: '512MB', max_wal_size: '4GB' },
    }));
    await queryOnce(server.url, `create database ${name}`);
    // Drop the database when the run ends, so that its vacuum and checkpoint do not affect the next run.
    stack.defer(async () => {
      await queryOnce(server.url, `drop database ${name} with (force)`);
    });
    return Object.assign(new URL(server.url), { pathname: name }).href;
  }
}

async function startRedis(directory: string, stack: AsyncDisposableStack): Promise<string> {
  const port = await findFreePort();
  const settings = {
    bind: '127.0.0.1',
    port,
    dir: directory,
    save: '',
    appendonly: 'yes',
    appendfsync: 'always',
    'auto-aof-rewrite-percentage': 0,
  };
  const redis = spawn(
    'redis-server',
    Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]),
    { stdio: ['ignore', 'pipe', 'inherit'] },
  );
  await once(redis, 'spawn');
  const exited = once(redis, 'exit');
  stack.defer(async () => {
    redis.kill('SIGKILL');
    await exited;
  });
  let log = '';
  for await (const chunk of redis.stdout.iterator({ destroyOnReturn: false })) {
    log += chunk;
    if (log.includes('Ready to accept connections')) return `redis://127.0.0.1:${port}`;
  }
  throw new Error(`redis-server did not start:\n${log}`);
}
