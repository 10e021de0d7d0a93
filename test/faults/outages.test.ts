import { execFileSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, mkdtempSync, rmdirSync, rmSync } from 'node:fs';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import {
  registerCleanup,
  createPostgresStore,
  createSqliteStore,
  createTempDirectory,
} from '../support/app.js';
import {
  ownPostgresAvailable,
  queryOnce,
  startPostgres,
  type PostgresOptions,
} from '../support/postgres-server.js';
import { Cluster, IS_LONG_RUN, printMetrics } from './cluster.js';
import { NO_VIOLATIONS } from './delivery-auditor.js';

const EVENT_COUNT = IS_LONG_RUN ? 10_000 : 600;
const TEST_TIMEOUT_MS = 300_000;
/** Twice the timeout for an unresponsive server, to allow for a slow machine. */
const MAX_REJECTION_MS = 30_000;

const buildMountArguments = (directory: string) => [
  '-t',
  'tmpfs',
  '-o',
  'size=256m,mode=1777',
  'tmpfs',
  directory,
];

function canMountTmpfs(): boolean {
  const directory = mkdtempSync(join(tmpdir(), 'webhooks-mount-'));
  const mounted = spawnSync('mount', buildMountArguments(directory)).status === 0;
  if (mounted) execFileSync('umount', [directory]);
  rmdirSync(directory);
  return mounted;
}

/** Mounts a 256 MiB tmpfs in a temporary directory. */
function mountSmallDisk() {
  const directory = createTempDirectory();
  execFileSync('mount', buildMountArguments(directory));
  registerCleanup(() => execFileSync('umount', ['--lazy', directory]));
  const fillerPath = join(directory, 'filler');
  return {
    directory,
    fill: () =>
      expect(() => {
        for (const block = Buffer.alloc(2 ** 22); ;) appendFileSync(fillerPath, block);
      }).toThrow('ENOSPC'),
    free: () => rmSync(fillerPath),
  };
}

async function startDedicatedPostgres(options: PostgresOptions = {}) {
  const server = await startPostgres({ own: true, ...options });
  registerCleanup(() => server.stop());
  return server;
}

/** Starts a TCP proxy on loopback. While `isDropping` is set it discards all data, which simulates a network partition. */
async function startDroppingProxy(port: number) {
  const socketPairs = new Set<[Socket, Socket]>();
  const proxy = { port: 0, isDropping: false };
  const server = createServer((clientSocket) => {
    const serverSocket = connect(port, '127.0.0.1');
    socketPairs.add([clientSocket, serverSocket]);
    let isPartitioned = false;
    for (const [from, to] of [[clientSocket, serverSocket] as const, [serverSocket, clientSocket] as const]) {
      from.setNoDelay().on('error', () => undefined);
      from.on('data', (chunk) => (isPartitioned ||= proxy.isDropping) || to.write(chunk));
      from.on('close', () => isPartitioned || to.destroy());
    }
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  registerCleanup(() => {
    for (const socket of [...socketPairs].flat()) socket.destroy();
    server.close();
  });
  return Object.assign(proxy, { port: (server.address() as AddressInfo).port });
}

async function expectRecovery(
  cluster: Cluster,
  startOutage: () => unknown,
  endOutage: () => unknown,
): Promise<void> {
  await cluster.generateLoad(EVENT_COUNT);
  await startOutage();
  await cluster.generateLoadUntil(() =>
    expect(cluster.rejectionCounts['store_unavailable']).toBeGreaterThan(150),
  );
  await endOutage();
  await cluster.auditor.recordInFlightDeliveries();
  await cluster.generateLoad(EVENT_COUNT);
  const { metrics, violations, crashes } = await cluster.finish();
  printMetrics(metrics);
  expect({ ...violations, crashes }).toEqual({ ...NO_VIOLATIONS, crashes: [] });
  expect(Object.keys(metrics.rejectionCounts)).toEqual(['store_unavailable']);
  expect(metrics.slowestRejectionMs).toBeLessThan(MAX_REJECTION_MS);
}

const testIf = (condition: boolean) => (condition ? test : test.skip);
const canFillDisk = canMountTmpfs();

describe('calls are rejected in bounded time, no process crashes and delivery resumes automatically', () => {
  testIf(ownPostgresAvailable)(
    'when PostgreSQL is down',
    async () => {
      const server = await startDedicatedPostgres();
      const cluster = await Cluster.start(createPostgresStore(server.url));
      await expectRecovery(
        cluster,
        () => server.halt(),
        () => server.resume(),
      );
    },
    TEST_TIMEOUT_MS,
  );

  // This test waits for the query timeouts, so only the long run includes it.
  if (IS_LONG_RUN) {
    testIf(ownPostgresAvailable)(
      'when PostgreSQL stops responding',
      async () => {
        const { url, port } = await startDedicatedPostgres();
        const proxy = await startDroppingProxy(port);
        const directStore = createPostgresStore(url);
        const location = {
          ...directStore.location,
          connectionString: url.replace(String(port), String(proxy.port)),
        };
        const cluster = await Cluster.start({ ...directStore, location }, 15_000);
        await expectRecovery(
          cluster,
          () => (proxy.isDropping = true),
          () => (proxy.isDropping = false),
        );
      },
      TEST_TIMEOUT_MS,
    );
  }

  testIf(canFillDisk)(
    'when SQLite’s disk is full',
    async () => {
      const disk = mountSmallDisk();
      await expectRecovery(await Cluster.start(createSqliteStore(disk.directory)), disk.fill, disk.free);
    },
    TEST_TIMEOUT_MS,
  );

  testIf(canFillDisk && ownPostgresAvailable)(
    'when PostgreSQL’s disk is full',
    async () => {
      const disk = mountSmallDisk();
      const server = await startDedicatedPostgres({ parent: disk.directory });
      await expectRecovery(await Cluster.start(createPostgresStore(server.url)), disk.fill, async () => {
        disk.free();
        // PostgreSQL exits if it cannot write its WAL. Restart it, as a supervisor would.
        await queryOnce(server.url, 'select 1').catch(() => server.restart());
      });
    },
    TEST_TIMEOUT_MS,
  );
});
