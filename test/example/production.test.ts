import { execFileSync, spawn, type ChildProcess } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { resolve } from 'node:path';
import { JwtService } from '@nestjs/jwt';
import { Webhook } from 'standardwebhooks';
import { registerCleanup, waitUntil, createReceiver } from '../support/app.js';
import {
  findFreePort,
  postgresAvailable,
  queryOnce,
  startPostgres,
  type PostgresServer,
} from '../support/postgres-server.js';
import { redisAvailable, startRedis, type RedisServer } from '../support/redis-server.js';

const TIMEOUT_MS = 120_000;
// Not the example's own directory, which may contain a developer's .env file.
const cwd = resolve('example/production/dist');

(postgresAvailable && redisAvailable ? describe : describe.skip)('the production example', () => {
  let postgres: PostgresServer;
  let redis: RedisServer;
  let api: ChildProcess;
  let env: Record<string, string>;
  let stderrOutput = '';

  const runScript = (...args: string[]) =>
    execFileSync(process.execPath, args, { cwd, env, encoding: 'utf8' }).trim();
  const spawnScript = (script: string) => {
    const child = spawn(process.execPath, [script], { cwd, env, stdio: ['ignore', 'ignore', 'pipe'] });
    child.stderr.on('data', (chunk) => (stderrOutput += chunk));
    return child;
  };
  const signToken = (accountId: string, isOwner = true) =>
    new JwtService().sign({ sub: 'user-1', accountId, isOwner }, { secret: env.JWT_SECRET });

  async function callApi(token: string, path: string, body?: object) {
    const response = await fetch(`http://127.0.0.1:${env.PORT}${path}`, {
      headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
      ...(body && { method: 'POST', body: JSON.stringify(body) }),
    });
    return { status: response.status, body: (await response.json()) as any };
  }

  beforeAll(async () => {
    execFileSync('npx', ['tsc', '-p', 'example/production'], { stdio: 'inherit' });
    postgres = await startPostgres({ fsync: false });
    redis = await startRedis();
    env = {
      NODE_ENV: 'production',
      PORT: String(await findFreePort()),
      DATABASE_URL: postgres.url,
      REDIS_URL: `redis://${redis.host}:${redis.port}`,
      JWT_SECRET: randomBytes(32).toString('base64'),
      WEBHOOK_ENCRYPTION_KEYS: randomBytes(32).toString('base64'),
      WEBHOOK_LOCAL_HOST: '127.0.0.1',
    };
    runScript('migrate.js');
    api = spawnScript('main.js');
    await waitUntil(() => callApi('', '/reports'), TIMEOUT_MS / 2).catch(() => {
      throw new Error(`The API did not start:\n${stderrOutput}`);
    });
  }, TIMEOUT_MS);

  afterAll(async () => {
    api?.kill('SIGKILL');
    await Promise.all([postgres?.stop(), redis?.stop()]);
  });

  test(
    'follows a job from the API, through a worker, to its receiver',
    async () => {
      const receiver = await createReceiver({ tls: false });
      const token = runScript('token.js', 'acme');
      const endpoint = await callApi(token, '/webhooks/registrations', { url: receiver.url, ordered: true });
      const { body: report } = await callApi(token, '/reports', { title: 'Annual report' });
      const listDeliveries = async () =>
        (await callApi(token, `/webhooks/deliveries?jobId=${report.id}`)).body.items;

      expect(await listDeliveries()).toMatchObject([{ eventType: 'report.requested', state: 'pending' }]);
      expect(receiver.requests).toEqual([]);

      const worker = spawnScript('worker.js');
      registerCleanup(() => worker.kill('SIGKILL'));
      const requests = await receiver.waitForRequests(3, TIMEOUT_MS / 2);
      const verifier = new Webhook(endpoint.body.secret);
      const job = { job_id: report.id, tenant_id: 'acme' };
      expect(requests.map(({ body, headers }) => verifier.verify(body, headers))).toMatchObject([
        { ...job, event_type: 'report.requested', data: { title: 'Annual report' } },
        { ...job, event_type: 'job.started' },
        { ...job, event_type: 'job.completed', data: { pages: 13 } },
      ]);
      expect(await queryOnce(postgres.url, 'select pages from report where id = $1', [report.id])).toEqual([
        { pages: 13 },
      ]);

      worker.kill('SIGTERM');
      await once(worker, 'exit');
      expect(await listDeliveries()).toMatchObject(Array(3).fill({ state: 'succeeded' }));
      expect(stderrOutput).toBe('');
    },
    TIMEOUT_MS,
  );

  test('stores no webhook for a report whose commit fails', async () => {
    await queryOnce(postgres.url, 'alter table report add unique (tenant_id, title) initially deferred');
    const receiver = await createReceiver({ tls: false });
    const token = signToken('globex');
    await callApi(token, '/webhooks/registrations', { url: receiver.url, events: ['report.*'] });

    const first = await callApi(token, '/reports', { title: 'Price list' });
    const second = await callApi(token, '/reports', { title: 'Price list' });

    expect([first.status, second.status]).toEqual([201, 500]);
    expect((await callApi(token, '/webhooks/deliveries')).body.items).toMatchObject([
      { jobId: first.body.id },
    ]);
  });

  test('accepts only a JWT on the admin API, and only a link token on the portal API', async () => {
    const memberToken = signToken('initech', false);
    const link = new URL(
      (await callApi(memberToken, '/webhooks/portal-links', {})).body.url,
      `http://127.0.0.1:${env.PORT}`,
    );
    const linkToken = link.hash.replace('#token=', '');

    expect((await callApi('', '/webhooks/registrations')).status).toBe(401);
    expect((await callApi(linkToken, '/webhooks/registrations')).status).toBe(401);
    expect((await callApi(memberToken, '/webhooks/registrations', { url: 'http://127.0.0.1/' })).status).toBe(
      403,
    );
    expect((await callApi(memberToken, '/webhooks/portal/api/session')).status).toBe(401);
    expect((await callApi(linkToken, '/webhooks/portal/api/session')).body).toMatchObject({
      tenantId: 'initech',
      role: 'viewer',
    });
    expect((await fetch(link)).headers.get('content-type')).toContain('text/html');
  });
});
