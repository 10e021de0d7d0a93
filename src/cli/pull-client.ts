import type { PulledDeliveries, PulledDelivery } from '../model/delivery/pull.js';
import { getErrorMessage } from '../model/errors.js';

const WAIT_MS = 20_000;
/** Added to the wait, so that a connection that was lost without an error is replaced. */
const RESPONSE_TIMEOUT_MS = 15_000;

/** The request may succeed if it is repeated. */
export class TransientPullError extends Error {}

/** Calls the pull routes of `WebhookAdminModule`. No error message contains the token. */
export class PullClient {
  constructor(
    private readonly adminUrl: URL,
    private readonly token: string,
  ) {}

  async receiveDeliveries(
    options: { limit: number; leaseMs: number; shouldWait: boolean },
    signal: AbortSignal,
  ): Promise<PulledDelivery[]> {
    const { limit, leaseMs, shouldWait } = options;
    const { items } = await this.postJson<PulledDeliveries>(
      'receive',
      { limit, leaseMs, waitMs: shouldWait ? WAIT_MS : 0 },
      signal,
    );
    if (!Array.isArray(items)) throw new Error('The response of /pull/receive has no items. Check --url.');
    return items;
  }

  /** Resolves with false if the lease had already ended. */
  async acknowledgeDelivery(deliveryId: string): Promise<boolean> {
    return (await this.postJson<{ count: number }>('acknowledge', { deliveryIds: [deliveryId] })).count === 1;
  }

  private async postJson<Result>(
    route: string,
    body: object,
    signal?: AbortSignal,
  ): Promise<Partial<Result>> {
    const url = new URL(this.adminUrl);
    url.pathname = `${url.pathname.replace(/\/+$/, '')}/pull/${route}`;
    const timeoutSignal = AbortSignal.timeout(WAIT_MS + RESPONSE_TIMEOUT_MS);
    let status: number;
    let text: string;
    try {
      const response = await fetch(url, {
        method: 'POST',
        headers: { Authorization: `Bearer ${this.token}`, 'Content-Type': 'application/json' },
        body: JSON.stringify(body),
        redirect: 'manual',
        signal: signal ? AbortSignal.any([signal, timeoutSignal]) : timeoutSignal,
      });
      status = response.status;
      text = await response.text();
    } catch (error) {
      throw new TransientPullError(`The request to ${url.origin} failed: ${describeFetchError(error)}.`);
    }
    const summary = `${url.origin}${url.pathname} returned ${status}`;
    if (status >= 500 || status === 429 || status === 408) throw new TransientPullError(`${summary}.`);
    if (status === 401)
      throw new Error(
        `${summary}: the token in WEBHOOK_PULL_TOKEN is not valid. It may have been replaced with the endpoint's secret.`,
      );
    if (status !== 200)
      throw new Error(
        `${summary}. --url must be the address of the webhook API, like https://app.example.com/webhooks, and its pull routes must be enabled.`,
      );
    try {
      return { ...(JSON.parse(text) as Partial<Result>) };
    } catch {
      throw new Error(`${summary} with a body that is not JSON. Check --url.`);
    }
  }
}

/** `fetch` reports every network error as "fetch failed", with the details in `cause`. */
export function describeFetchError(error: unknown): string {
  return getErrorMessage((Error.isError(error) && error.cause) || error);
}
