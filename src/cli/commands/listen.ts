import { setTimeout as sleep } from 'node:timers/promises';
import type { PulledDelivery } from '../../model/delivery/pull.js';
import { UsageError, type Command, type CommandContext } from '../command.js';
import { describeFetchError, PullClient, TransientPullError } from '../pull-client.js';
import { writeLines } from '../terminal.js';

const FORWARD_TIMEOUT_MS = 20_000;
/** Leaves time to acknowledge a request that ends just before its timeout. */
const LEASE_MS = 30_000;
const BATCH_SIZE = 10;
const RETRY_DELAY_MS = 2000;

interface ForwardResult {
  readonly deliveryId: string;
  readonly eventType: string | null;
  readonly httpStatus: number | null;
  readonly durationMs: number;
  readonly error: string | null;
  readonly isAcknowledged: boolean;
}

export const listenCommand: Command = {
  name: 'listen',
  summary:
    "Pull an endpoint's deliveries with the token in WEBHOOK_PULL_TOKEN, and post each to a local URL.",
  isStreaming: true,
  options: {
    url: {
      valueName: 'URL',
      description: 'The webhook API, like https://app.example.com/webhooks. Required.',
    },
    'forward-to': {
      valueName: 'URL',
      description: 'Your handler, like http://localhost:3000/hooks. Required.',
    },
  },
  async run(context) {
    const adminUrl = parseUrlOption(context, 'url');
    const target = parseUrlOption(context, 'forward-to');
    const client = new PullClient(adminUrl, readPullToken(context));
    const controller = new AbortController();
    const { signal } = controller;
    for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => controller.abort());
    const printResult = (result: ForwardResult): void =>
      writeLines(process.stdout, [context.hasFlag('json') ? JSON.stringify(result) : formatResult(result)]);

    // The first request does not wait, so that a wrong URL or token ends the command at once.
    for (let isConnected = false; !signal.aborted;) {
      try {
        const items = await client.receiveDeliveries(
          { limit: BATCH_SIZE, leaseMs: LEASE_MS, shouldWait: isConnected },
          signal,
        );
        if (!isConnected)
          writeLines(process.stderr, [
            `Forwarding to ${target.origin}${target.pathname}. Press Ctrl+C to stop.`,
          ]);
        isConnected = true;
        // A batch has at most one delivery of each ordering key, so concurrent requests keep the order.
        await Promise.all(
          items.map(async (item) => printResult(await forwardDelivery(item, target, client))),
        );
      } catch (error) {
        if (signal.aborted) break;
        if (!isConnected || !(error instanceof TransientPullError)) throw error;
        writeLines(process.stderr, [`${error.message} Trying again in ${RETRY_DELAY_MS / 1000} s.`]);
        await sleep(RETRY_DELAY_MS, undefined, { signal }).catch(() => undefined);
      }
    }
    return { json: {}, lines: [] };
  },
};

function parseUrlOption(context: CommandContext, name: string): URL {
  const text = context.requireOption(name);
  const defaultScheme = /^(?:localhost|127\.0\.0\.1|\[::1\])(?:[:/]|$)/i.test(text) ? 'http://' : '';
  const url = URL.parse(defaultScheme + text);
  if (!url || !/^https?:$/.test(url.protocol))
    throw new UsageError(`--${name} must be a URL that starts with http:// or https://.`);
  if (url.username || url.password)
    throw new UsageError(`--${name} must not contain a user name or password.`);
  return url;
}

/** The token has no option, because other users of the machine can see a process's arguments. */
function readPullToken(context: CommandContext): string {
  const token = context.getVariable('WEBHOOK_PULL_TOKEN')?.replace(/^Bearer +/i, '');
  if (!token) throw new UsageError("Set the variable WEBHOOK_PULL_TOKEN to the endpoint's pull token.");
  if (!/^[\w-]+$/.test(token))
    throw new UsageError('WEBHOOK_PULL_TOKEN has characters that no pull token has. Copy it again.');
  return token;
}

/** Never rejects. A delivery that is not acknowledged is retried after its lease expires. */
async function forwardDelivery(
  item: PulledDelivery,
  target: URL,
  client: PullClient,
): Promise<ForwardResult> {
  const startedAt = performance.now();
  const result = {
    deliveryId: item.deliveryId,
    eventType: findEventType(item),
    httpStatus: null as number | null,
    durationMs: 0,
    error: null as string | null,
    isAcknowledged: false,
  };
  try {
    const response = await fetch(target, {
      method: 'POST',
      headers: item.headers,
      body: Buffer.from(item.body, item.bodyEncoding === 'base64' ? 'base64' : 'utf8'),
      redirect: 'manual',
      signal: AbortSignal.timeout(FORWARD_TIMEOUT_MS),
    });
    result.httpStatus = response.status;
    result.durationMs = Math.round(performance.now() - startedAt);
    await response.body?.cancel();
    if (response.ok) result.isAcknowledged = await client.acknowledgeDelivery(item.deliveryId);
    if (response.ok && !result.isAcknowledged) result.error = 'The lease had expired.';
  } catch (error) {
    result.durationMs ||= Math.round(performance.now() - startedAt);
    result.error = describeFetchError(error);
  }
  return result;
}

/** The built-in formats name the type `event_type` or `type`. A custom format's body may have neither, or not be JSON. */
function findEventType({ body }: PulledDelivery): string | null {
  try {
    const { event_type: defaultType, type = defaultType } = JSON.parse(body) as Record<string, unknown>;
    return typeof type === 'string' ? type.slice(0, 255) : null;
  } catch {
    return null;
  }
}

function formatResult({
  deliveryId,
  eventType,
  httpStatus,
  durationMs,
  error,
  isAcknowledged,
}: ForwardResult): string {
  const outcome = isAcknowledged ? 'acknowledged' : `not acknowledged${error === null ? '' : `: ${error}`}`;
  return [
    new Date().toISOString(),
    deliveryId,
    eventType ?? '-',
    httpStatus ?? '-',
    `${durationMs} ms`,
    outcome,
  ].join('  ');
}
