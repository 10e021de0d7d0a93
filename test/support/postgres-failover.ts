// The fault test runs this file under plain Node, so it imports nothing from src.
import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
// @ts-expect-error Plain Node resolves only the real file extension.
import { queryOnce, startPostgres, type PostgresOptions, type PostgresServer } from './postgres-server.ts';

export interface SwitchOptions {
  /**
   * What happens to the connections that are already open. `keep` leaves them on their server, as a DNS change does.
   * `reset` closes them. `blackhole` leaves them open and discards their bytes, as a lost machine does.
   */
  openConnections: 'keep' | 'reset' | 'blackhole';
}

/** A TCP forwarder on loopback whose target can be changed. */
export interface TcpForwarder {
  readonly port: number;
  /** Forwards new connections to `targetPort`. */
  switchTo(targetPort: number, options: SwitchOptions): void;
  stop(): Promise<void>;
}

export async function startTcpForwarder(initialTargetPort: number): Promise<TcpForwarder> {
  let currentTargetPort = initialTargetPort;
  const sockets = new Set<Socket>();
  const blackholedSockets = new WeakSet<Socket>();
  const forward = (source: Socket, destination: Socket): void => {
    sockets.add(source);
    source.on('error', () => undefined).pipe(destination);
    source.on('close', () => {
      sockets.delete(source);
      if (!blackholedSockets.has(source)) destination.destroySoon();
    });
  };
  const server = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
    const upstream = connect({ host: '127.0.0.1', port: currentTargetPort, noDelay: true });
    forward(client, upstream);
    forward(upstream, client);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    switchTo(targetPort, { openConnections }) {
      currentTargetPort = targetPort;
      for (const socket of sockets) {
        if (openConnections === 'reset') socket.destroy();
        if (openConnections === 'blackhole') blackholedSockets.add(socket.unpipe().resume());
      }
    },
    async stop() {
      for (const socket of sockets) socket.destroy();
      await once(server.close(), 'close');
    },
  };
}

/** A primary and its streaming, read-only standby behind one address, which initially forwards to the primary. */
export interface PostgresFailover {
  /** The URL of the shared address. */
  readonly url: string;
  /** Its `url` bypasses the shared address. */
  readonly primary: PostgresServer;
  readonly standby: PostgresServer;
  /** Default: open connections are reset, so that clients reconnect to the standby. */
  switchToStandby(options?: SwitchOptions): void;
  /** Default: open connections are kept, so that pools still hold connections to the standby. */
  switchToPrimary(options?: SwitchOptions): void;
  /** Resolves once the standby has replayed everything that the primary has committed so far. */
  waitForReplication(): Promise<void>;
  /** Stops both servers and deletes their data. */
  stop(): Promise<void>;
}

/** Requires `ownPostgresAvailable`. `options` apply to both servers. */
export async function startPostgresFailover(options: PostgresOptions = {}): Promise<PostgresFailover> {
  const primary = await startPostgres({ ...options, own: true });
  const standby = await startPostgres({ ...options, standbyOf: primary.url });
  const forwarder = await startTcpForwarder(primary.port);
  return {
    url: Object.assign(new URL(primary.url), { port: forwarder.port }).href,
    primary,
    standby,
    switchToStandby: (switchOptions = { openConnections: 'reset' }) =>
      forwarder.switchTo(standby.port, switchOptions),
    switchToPrimary: (switchOptions = { openConnections: 'keep' }) =>
      forwarder.switchTo(primary.port, switchOptions),
    async waitForReplication() {
      const [position] = await queryOnce(primary.url, 'select pg_current_wal_flush_lsn() as lsn');
      const replayedQuery = 'select where pg_last_wal_replay_lsn() >= $1';
      while ((await queryOnce(standby.url, replayedQuery, [position!['lsn']])).length === 0) await sleep(20);
    },
    async stop() {
      await forwarder.stop();
      await standby.stop();
      await primary.stop();
    },
  };
}
