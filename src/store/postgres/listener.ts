import { randomBytes } from 'node:crypto';
import { clearTimeout, setTimeout } from 'node:timers';
import pg from 'pg';
import { runInRootContext } from '../../util/async-context.js';
import { IoTimeout } from '../../util/io-timeout.js';
import { CONNECT_TIMEOUT_MS } from './connection-pool.js';
import { sendQuery } from './query.js';

const RECONNECT_DELAY_MS = 1000;
const CLOSE_TIMEOUT_MS = 1000;
const HEARTBEAT_INTERVAL_MS = 5000;
const HEARTBEAT_TIMEOUT_MS = 2000;

/**
 * Receives notifications on a dedicated connection outside the pool. It only reduces latency:
 * where it fails, or a pooler forwards no notifications, the next poll finds the work.
 */
export class NotificationListener {
  private client: pg.Client | undefined;
  /** Starts the next heartbeat or the next connection. */
  private timer: NodeJS.Timeout | undefined;
  private timeout: IoTimeout | undefined;

  constructor(
    private readonly config: pg.PoolConfig,
    /** Sends a notification on `channel` from another connection. */
    private readonly notify: (channel: string) => Promise<unknown>,
    private readonly channel: string,
    private readonly onNotification: (senderId: string) => void,
  ) {
    runInRootContext(() => this.connect());
  }

  async close(): Promise<void> {
    this.clearTimers();
    const { client } = this;
    this.client = undefined;
    if (client) await closeClient(client);
  }

  private connect(): void {
    const Client = (this.config.Client ?? pg.Client) as typeof pg.Client;
    const client = (this.client = new Client({ ...this.config, connectionTimeoutMillis: 0 }));
    const reconnect = (): void => {
      if (this.client !== client) return;
      void this.close();
      this.timer = setTimeout(() => this.connect(), RECONNECT_DELAY_MS).unref();
    };
    client.on('error', reconnect).on('end', reconnect);

    // Behind a pooler, a LISTEN stays on a connection that others use, and PgBouncer logs a warning for each
    // notification. So `this.channel` is subscribed only after a first heartbeat has arrived on a private channel.
    // Later heartbeats detect a connection that is silently lost, or that a failover has left on the old server.
    const heartbeatChannel = `webhooks_heartbeat_${randomBytes(8).toString('hex')}`;
    let heartbeatCount = 0;
    const sendHeartbeat = async (): Promise<void> => {
      const previousCount = heartbeatCount;
      await this.notify(heartbeatChannel);
      if (this.client === client && heartbeatCount === previousCount)
        this.timeout = new IoTimeout(HEARTBEAT_TIMEOUT_MS, reconnect);
    };
    client.on('notification', ({ channel, payload = '' }) => {
      if (this.client !== client) return;
      if (channel !== heartbeatChannel) return this.onNotification(payload);
      this.clearTimers();
      this.timer = setTimeout(() => void sendHeartbeat().catch(reconnect), HEARTBEAT_INTERVAL_MS).unref();
      if (heartbeatCount++ === 0)
        sendQuery(client, { text: `listen ${this.channel}` }).then(() => this.onNotification(''), reconnect);
    });

    const connectTimeout = (this.timeout = new IoTimeout(CONNECT_TIMEOUT_MS, reconnect));
    client
      .connect()
      .then(() => sendQuery(client, { text: `listen ${heartbeatChannel}` }))
      .then(() => connectTimeout.clear())
      .then(() => this.notify(heartbeatChannel))
      .catch(reconnect);
  }

  private clearTimers(): void {
    clearTimeout(this.timer);
    this.timeout?.clear();
  }
}

// Destroys the socket after a timeout, because an unresponsive server never closes the connection.
async function closeClient(client: pg.Client): Promise<void> {
  const timer = setTimeout(() => client.connection.stream.destroy(), CLOSE_TIMEOUT_MS);
  await client.end().catch(() => undefined);
  clearTimeout(timer);
}
