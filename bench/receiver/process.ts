// The receiver process. It verifies both signatures of every request and counts distinct delivery ids.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { createServer, type AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { ca, createCertificate } from '../../test/support/certificates.ts';
import { getMonotonicMs } from '../harness/statistics.ts';
import { startDelayProxy } from './delay-proxy.ts';
import { deriveSecret, TOKEN_CHANNEL, type ResponseMode, type ReceiverCommands } from './protocol.ts';
import { computeSignatureHeaders } from './signing.ts';

const STALL_TIMEOUT_MS = 45_000;
const DELAY_MS_BY_MODE: Partial<Record<ResponseMode, number>> = {
  slow: 100,
  distant: 200,
  'very-slow': 10_000,
};
const STATUS_BY_MODE: Partial<Record<ResponseMode, number>> = { fail: 503, reject: 404 };
const SENT_AT_PATTERN = /"data":\{"sentAt":([\d.]+)/;

class Channel {
  responseMode: ResponseMode = 'ok';
  ids = new Set<string>();
  latenciesMs: number[] = [];
  lastArrivalAt = 0;
}

const channels = new Map<string, Channel>();
const secrets = new Map<string, string>();
let invalidSignatureCount = 0;
let connectionCount = 0;
let tokenRequestCount = 0;

const getChannel = (name: string): Channel => channels.getOrInsertComputed(name, () => new Channel());

function issueToken(response: ServerResponse): void {
  tokenRequestCount++;
  if (getChannel(TOKEN_CHANNEL).responseMode === 'hang') return;
  // About the length of a JWT.
  const accessToken = randomBytes(600).toString('base64url');
  response.end(JSON.stringify({ access_token: accessToken, token_type: 'Bearer', expires_in: 3600 }));
}

function handleRequest(request: IncomingMessage, response: ServerResponse): void {
  const chunks: Buffer[] = [];
  request.on('data', (chunk: Buffer) => chunks.push(chunk));
  request.on('end', () => {
    const [, name, tenantId] = request.url!.split('/') as [string, string, string];
    if (name === TOKEN_CHANNEL) return issueToken(response);
    const channel = getChannel(name);
    const body = chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks);
    const headers = request.headers as Record<string, string>;
    const id = headers['webhook-id']!;
    const secret = secrets.getOrInsertComputed(tenantId, deriveSecret);
    const expected = Object.entries(computeSignatureHeaders(secret, id, headers['webhook-timestamp']!, body));
    // The custom format has only the standard signature. Both are computed, so that each format costs the receiver the same.
    const required = headers['x-acme-event']
      ? expected.filter(([header]) => header === 'webhook-signature')
      : expected;
    if (required.some(([header, value]) => headers[header] !== value)) invalidSignatureCount++;
    else if (!channel.ids.has(id)) {
      channel.ids.add(id);
      channel.lastArrivalAt = getMonotonicMs();
      const sentAt = SENT_AT_PATTERN.exec(body.toString('latin1', 0, 200))?.[1];
      if (sentAt) channel.latenciesMs.push(channel.lastArrivalAt - Number(sentAt));
    }
    if (channel.responseMode === 'hang') return;
    if (channel.responseMode === 'slow-body') return void response.write('partial');
    response.statusCode = STATUS_BY_MODE[channel.responseMode] ?? 200;
    const delayMs = DELAY_MS_BY_MODE[channel.responseMode];
    if (delayMs) setTimeout(() => response.end(), delayMs);
    else response.end();
  });
}

const commands: ReceiverCommands = {
  async listen(addresses, clientCa) {
    const { key, cert } = await createCertificate(addresses);
    const https = createHttpsServer(
      { key, cert, ca: clientCa, requestCert: clientCa !== undefined, keepAliveTimeout: 60_000 },
      handleRequest,
    );
    https.on('connection', () => connectionCount++);
    // Use one listener per address, because a wildcard listener would be reachable from outside loopback.
    const origins = addresses.map(async (host) => {
      const listener = createServer({ noDelay: true }, (socket) => https.emit('connection', socket));
      await once(listener.listen({ host, port: 0, backlog: 2048 }), 'listening');
      return `https://${host}:${(listener.address() as AddressInfo).port}`;
    });
    return { ca, origins: await Promise.all(origins) };
  },
  startDelayProxy,
  async setResponseMode(name, responseMode) {
    getChannel(name).responseMode = responseMode;
  },
  async getArrivalCount(name) {
    return getChannel(name).ids.size;
  },
  async getConnectionCount() {
    return connectionCount;
  },
  async getTokenRequestCount() {
    return tokenRequestCount;
  },
  async collectArrivals(name, count) {
    const channel = getChannel(name);
    const waitStartedAt = getMonotonicMs();
    while (channel.ids.size < count && invalidSignatureCount === 0) {
      if (getMonotonicMs() - Math.max(waitStartedAt, channel.lastArrivalAt) > STALL_TIMEOUT_MS)
        throw new Error(
          `Only ${channel.ids.size} of ${count} deliveries arrived on channel "${name}"; none in the last ${STALL_TIMEOUT_MS} ms.`,
        );
      await sleep(10);
    }
    if (invalidSignatureCount > 0)
      throw new Error(`${invalidSignatureCount} requests had an invalid signature.`);
    channels.set(name, Object.assign(new Channel(), { responseMode: channel.responseMode }));
    return {
      count: channel.ids.size,
      lastArrivalAt: channel.lastArrivalAt,
      latenciesMs: channel.latenciesMs,
    };
  },
};

process.on('disconnect', () => process.exit());
process.on(
  'message',
  ({ id, method, args }: { id: number; method: keyof ReceiverCommands; args: unknown[] }) => {
    (commands[method] as (...args: unknown[]) => Promise<unknown>)(...args).then(
      (result) => process.send!({ id, result }),
      (error: Error) => process.send!({ id, error }),
    );
  },
);
