import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  createDaemonDirectory,
  findProgram,
  findFreePort,
  postgresAvailable,
  startDaemon,
} from './postgres-server.js';

const pgbouncerPath = findProgram('pgbouncer', ['/usr/sbin']);

export const pgbouncerAvailable: boolean = postgresAvailable && pgbouncerPath !== undefined;

/** Starts PgBouncer on loopback, in transaction mode, in front of the database at `targetUrl`. */
export async function startPgBouncer(targetUrl: string, { resetSessions = true } = {}) {
  const { hostname, port, username, password, pathname } = new URL(targetUrl);
  const directory = createDaemonDirectory('webhooks-pgbouncer-');
  const listenPort = await findFreePort();
  const login = `user=${username}${password ? ` password=${decodeURIComponent(password)}` : ''}`;
  // Server connections are used round-robin and, with `resetSessions`, reset after each transaction, so code that
  // depends on session state fails immediately.
  writeFileSync(
    join(directory, 'pgbouncer.ini'),
    `[databases]
pooled = host=${hostname} port=${port || 5432} dbname=${pathname.slice(1)} ${login}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${listenPort}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
server_reset_query_always = ${Number(resetSessions)}
logfile = pgbouncer.log
`,
  );
  const url = `postgres://anyone@127.0.0.1:${listenPort}/pooled`;
  const stopDaemon = await startDaemon([pgbouncerPath!, 'pgbouncer.ini'], directory, url, 'KILL');
  return {
    url,
    readLog: () => readFileSync(join(directory, 'pgbouncer.log'), 'utf8'),
    stop: () => stopDaemon().then(() => rmSync(directory, { recursive: true, force: true })),
  };
}
