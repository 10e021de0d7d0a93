// Measures the upgrade from store format 1: npm run build && node bench/migration.ts [--deliveries N] [--pending-percent N] [--store sqlite|postgres]
import { mkdtempDisposableSync, readFileSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { parseArgs } from 'node:util';
import pg from 'pg';
import { sqliteStore } from '../dist/index.js';
import { migrate } from '../dist/postgres.js';
import { buildTableNames } from '../dist/store/database.js';
import { createFormat1 } from '../dist/store/migrations/format-1.js';
import { createPostgresSchema } from '../dist/store/postgres/dialect.js';
import { sqliteDialect } from '../dist/store/sqlite/dialect.js';
import { startPostgres } from '../test/support/postgres-server.ts';

interface Measurement {
  wallMs: number;
  /** Of this process, which includes SQLite's threads. */
  processCpuMs: number;
}

const { values: flags } = parseArgs({
  options: {
    deliveries: { type: 'string', default: '1000000' },
    'pending-percent': { type: 'string', default: '1' },
    store: { type: 'string', multiple: true, default: ['sqlite', 'postgres'] },
  },
});
const deliveryCount = Number(flags.deliveries);
const pendingPercent = Number(flags['pending-percent']);

/** Pending deliveries are ordered, so each is in both indexes that SQLite rebuilds. The migration reads no event or attempt. */
function buildFillScript(schemaStatements: string[], uuidExpression: string): string {
  const ifPending = (value: string, otherwise = 'null'): string =>
    `case when n % 100 < ${pendingPercent} then ${value} else ${otherwise} end`;
  return [
    ...schemaStatements,
    'update webhook_meta set version = 1, usable_from = 1',
    `with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < ${deliveryCount})
    insert into webhook_deliveries (id, event_id, registration_key, generation, tenant_id, job_id, event_type, size,
      state, phase, queued_at, due_at, turn, closed_at)
    select ${uuidExpression}, ${uuidExpression}, n % 997, 0, 'tenant-' || (n % 997), 'job-' || n, 'job.completed', 200,
      ${ifPending(`'pending'`, `'succeeded'`)}, ${ifPending(`'ready'`)}, 1800000000000 + n,
      ${ifPending('1800000000000 + n')}, ${ifPending('n')}, ${ifPending('null', '1800000000000 + n')}
    from numbers`,
  ].join(';\n');
}

async function measureUpgrade(upgrade: () => Promise<unknown>): Promise<Measurement> {
  const [startedAt, initialUsage] = [performance.now(), process.cpuUsage()];
  await upgrade();
  const { user, system } = process.cpuUsage(initialUsage);
  return {
    wallMs: Math.round(performance.now() - startedAt),
    processCpuMs: Math.round((user + system) / 1000),
  };
}

async function measureSqlite(): Promise<Measurement & { fileMiB: number }> {
  using directory = mkdtempDisposableSync(join(tmpdir(), 'webhooks-migration-'));
  const path = join(directory.path, 'webhooks.db');
  {
    using database = new DatabaseSync(path);
    database.exec('pragma cache_size = -524288');
    const schemaStatements = createFormat1({ tables: buildTableNames(''), dialect: sqliteDialect });
    database.exec(buildFillScript(schemaStatements, `printf('01900000-0000-7000-8000-%012x', n)`));
    database.exec('pragma journal_mode = wal');
  }
  const fileMiB = Math.round(statSync(path).size / 2 ** 20);
  // `open` is internal, so the published types omit it.
  const store = sqliteStore({ path }) as unknown as { open(): Promise<{ close(): Promise<void> }> };
  return {
    ...(await measureUpgrade(async () => (await store.open()).close())),
    fileMiB,
  };
}

/** Requires Linux, and a server on this machine. */
function readProcessCpuMs(pid: number): number {
  return Number(readFileSync(`/proc/${pid}/schedstat`, 'utf8').split(' ')[0]) / 1e6;
}

async function measurePostgres(): Promise<Measurement & { serverCpuMs: number }> {
  await using cleanup = new AsyncDisposableStack();
  const server = cleanup.adopt(await startPostgres({ own: true }), (started) => started.stop());
  const pool = new pg.Pool({ connectionString: server.url, max: 1, options: '--search_path=webhooks' });
  cleanup.defer(() => pool.end());
  await pool.query(
    buildFillScript(createFormat1(createPostgresSchema('webhooks')), `lpad(to_hex(n), 32, '0')::uuid`),
  );
  const { pid } = (await pool.query<{ pid: number }>('select pg_backend_pid() as pid')).rows[0]!;
  const initialCpuMs = readProcessCpuMs(pid);
  const measurement = await measureUpgrade(() => migrate({ pool }));
  return { ...measurement, serverCpuMs: Math.round(readProcessCpuMs(pid) - initialCpuMs) };
}

for (const [store, measureStore] of Object.entries({ sqlite: measureSqlite, postgres: measurePostgres })) {
  if (flags.store.includes(store))
    console.log(JSON.stringify({ store, deliveryCount, pendingPercent, ...(await measureStore()) }));
}
