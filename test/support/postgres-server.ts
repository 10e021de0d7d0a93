// The benchmark runs this file under plain Node, so it imports nothing from src.
import { execFile, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chownSync, existsSync, globSync, mkdtempSync, rmSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import pg from 'pg';

export interface PostgresServer {
  /** The URL of an empty database that no other caller uses. */
  readonly url: string;
  readonly port: number;
  /** Stops the server and deletes its data. */
  stop(): Promise<void>;
  /** Stops the server without a checkpoint, as a crash does, and keeps its data. */
  halt(): Promise<void>;
  /** Starts the server again on the same port. */
  resume(): Promise<void>;
  restart(): Promise<void>;
}

export interface PostgresOptions {
  /** Starts a dedicated server even if WEBHOOKS_TEST_POSTGRES_URL is set. Required for `halt`, `resume` and `restart`. */
  own?: boolean;
  /** Default: `true`. */
  fsync?: boolean;
  /** Additional postgresql.conf settings. */
  settings?: Record<string, string | number>;
  /** The directory in which the data directory is created. Default: the system's temporary directory. */
  parent?: string;
  /** The URL of a primary server. The new server is then its streaming, read-only standby. Implies `own`. */
  standbyOf?: string;
}

const NOBODY_ID = 65_534;
const runAs = process.getuid?.() === 0 ? { uid: NOBODY_ID, gid: NOBODY_ID } : {};
const externalServerUrl = process.env['WEBHOOKS_TEST_POSTGRES_URL'];
const postgresPath = findProgram('postgres', globSync('/usr/lib/postgresql/*/bin').sort().reverse());

/** Whether the server binaries that `startPostgres({ own: true })` requires are installed. */
export const ownPostgresAvailable: boolean = postgresPath !== undefined;
/** Whether `startPostgres()` has either the server binaries or an external server. */
export const postgresAvailable: boolean = ownPostgresAvailable || Boolean(externalServerUrl);

/** Starts a temporary server on loopback. If WEBHOOKS_TEST_POSTGRES_URL is set, creates a temporary database there instead. */
export async function startPostgres(options: PostgresOptions = {}): Promise<PostgresServer> {
  if (externalServerUrl && !options.own && !options.standbyOf)
    return createTemporaryDatabase(externalServerUrl);
  if (!postgresPath) throw new Error('PostgreSQL is not installed.');
  const directory = createDaemonDirectory('webhooks-postgres-', options.parent);
  const [program, ...args] = options.standbyOf
    ? ['pg_basebackup', `--dbname=${options.standbyOf}`, '--checkpoint=fast', '--write-recovery-conf']
    : ['initdb', '--no-locale', '--encoding=UTF8', '--auth=trust', '--username=postgres'];
  await promisify(execFile)(
    join(postgresPath, '..', program),
    [...args, '--no-sync', `--pgdata=${directory}`],
    {
      ...runAs,
      cwd: directory,
    },
  );
  const port = await findFreePort();
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;
  const settings = Object.entries({
    port,
    listen_addresses: '127.0.0.1',
    unix_socket_directories: '',
    max_connections: 200,
    fsync: options.fsync === false ? 'off' : 'on',
    // Otherwise crash recovery calls fsync on each file of the data directory.
    ...(process.platform === 'linux' && { recovery_init_sync_method: 'syncfs' }),
    ...options.settings,
  }).map(([name, value]) => `--${name}=${value}`);

  let stopDaemon: (() => Promise<void>) | undefined;
  const resume = async (): Promise<void> => {
    stopDaemon ??= await startDaemon([postgresPath, '-D', directory, ...settings], directory, url);
  };
  const halt = async (): Promise<void> => {
    await stopDaemon?.();
    stopDaemon = undefined;
  };
  await resume();
  return {
    url,
    port,
    halt,
    resume,
    restart: () => halt().then(resume),
    stop: () => halt().then(() => rmSync(directory, { recursive: true, force: true })),
  };
}

/** Runs one statement on a new connection, and closes the connection. */
export async function queryOnce<Row = Record<string, unknown>>(
  url: string,
  text: string,
  values?: unknown[],
): Promise<Row[]> {
  const client = new pg.Client(url).on('error', () => undefined);
  try {
    await client.connect();
    return (await client.query(text, values)).rows as Row[];
  } finally {
    await client.end();
  }
}

async function createTemporaryDatabase(serverUrl: string): Promise<PostgresServer> {
  const name = `webhooks_test_${randomBytes(6).toString('hex')}`;
  await queryOnce(serverUrl, `create database ${name}`);
  const url = Object.assign(new URL(serverUrl), { pathname: name });
  const rejectUnsupported = (): Promise<void> =>
    Promise.reject(new Error('halt, resume and restart require startPostgres({ own: true }).'));
  return {
    url: url.href,
    port: Number(url.port || 5432),
    halt: rejectUnsupported,
    resume: rejectUnsupported,
    restart: rejectUnsupported,
    async stop() {
      await queryOnce(serverUrl, `drop database if exists ${name} with (force)`);
    },
  };
}

export function findProgram(name: string, directories: string[]): string | undefined {
  const path = process.env['PATH']?.split(delimiter) ?? [];
  return [...directories, ...path].map((directory) => join(directory, name)).find((file) => existsSync(file));
}

/** Creates a temporary directory that a daemon can write to. PostgreSQL and PgBouncer do not run as root. */
export function createDaemonDirectory(prefix: string, parent = tmpdir()): string {
  const directory = mkdtempSync(join(parent, prefix));
  if (runAs.uid) chownSync(directory, NOBODY_ID, NOBODY_ID);
  return directory;
}

/** Starts `command` and waits until a query to `url` succeeds. Resolves with a function that stops the daemon. */
export async function startDaemon(
  command: string[],
  cwd: string,
  url: string,
  signal = 'QUIT',
): Promise<() => Promise<void>> {
  // The daemon is signalled when the shell's stdin closes, so it stops even if the test process is killed.
  const script = `exec 3<&0; "$@" & daemon=$!; (read -r _ <&3; kill -${signal} $daemon) 2>&- & wait $daemon`;
  const shell = spawn('/bin/sh', ['-c', script, 'sh', ...command], {
    ...runAs,
    cwd,
    stdio: ['pipe', 'ignore', 'pipe'],
  });
  let log = '';
  shell.stderr.on('data', (chunk: Buffer) => (log = (log + chunk.toString()).slice(-4000)));
  const exited = once(shell, 'exit');
  while (!(await queryOnce(url, 'select 1').catch(() => false))) {
    if (shell.exitCode !== null) throw new Error(`${command[0]} did not start:\n${log}`);
    await sleep(20);
  }
  return async () => {
    shell.stdin.end();
    await exited;
  };
}

export async function findFreePort(): Promise<number> {
  // The range is below the ephemeral ports, so that no outgoing connection binds the port while the server is halted.
  for (;;) {
    const server = createServer().listen(15_000 + Math.floor(Math.random() * 15_000), '127.0.0.1');
    if (!(await once(server, 'listening').catch(() => false))) continue;
    const { port } = server.address() as AddressInfo;
    await once(server.close(), 'close');
    return port;
  }
}
