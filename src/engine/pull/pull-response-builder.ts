import { isUtf8 } from 'node:buffer';
import { Injectable } from '@nestjs/common';
import { MAX_RESPONSE_BYTES, type PulledDelivery } from '../../model/delivery/pull.js';
import type { SignedContent } from '../../request/request-builder.js';
import { Store } from '../../store/store.js';
import { LoopYielder } from '../../util/loop-yielder.js';
import { ThrottledLogger } from '../../util/throttled-logger.js';
import { AttemptCompleter, type FinishedAttempt } from '../attempt/attempt-completer.js';
import { AttemptExecutor } from '../attempt/attempt-executor.js';
import type { ClaimedDelivery } from '../claimed-delivery.js';
import { EngineEvents } from '../engine-events.js';

export interface PullResponse {
  readonly items: PulledDelivery[];
  /** The deliveries of `items`, which are still leased. */
  readonly deliveries: ClaimedDelivery[];
}

/** Signs leased deliveries for a consumer, and ends the leases of those that the consumer does not get. */
@Injectable()
export class PullResponseBuilder {
  constructor(
    private readonly store: Store,
    private readonly executor: AttemptExecutor,
    private readonly completer: AttemptCompleter,
    private readonly events: EngineEvents,
    private readonly logger: ThrottledLogger,
  ) {}

  /** Never rejects. If a write fails, the leases that it would have ended expire. */
  async buildResponse(deliveries: readonly ClaimedDelivery[], yielder: LoopYielder): Promise<PullResponse> {
    const response: PullResponse = { items: [], deliveries: [] };
    const failedAttempts: FinishedAttempt[] = [];
    const skippedDeliveries = new Map<number, ClaimedDelivery[]>();
    let responseBytes = 0;
    for (const [index, delivery] of deliveries.entries()) {
      // The claim's byte limit covers neither the headers nor a body that is built now.
      if (responseBytes >= MAX_RESPONSE_BYTES) {
        await this.releaseLeases(deliveries.slice(index));
        break;
      }
      await yielder.yieldIfDue();
      const result = await this.executor.signPullDelivery(delivery);
      if ('retryInMs' in result) {
        skippedDeliveries.getOrInsert(result.retryInMs, []).push(delivery);
        continue;
      }
      if ('outcome' in result) {
        failedAttempts.push({ delivery, execution: result });
        continue;
      }
      const item = toPulledDelivery(delivery.id, result);
      responseBytes += Buffer.byteLength(item.body) + JSON.stringify(item.headers).length;
      response.items.push(item);
      response.deliveries.push(delivery);
    }
    for (const [retryInMs, skipped] of skippedDeliveries) await this.releaseLeases(skipped, retryInMs);
    await this.completer
      .storeAttemptsNow(failedAttempts)
      .catch((error: unknown) => this.logger.logError('Could not store the outcome of attempts', error));
    return response;
  }

  /** Returns leased deliveries to their queue without using an attempt. Never rejects. */
  async releaseLeases(deliveries: readonly ClaimedDelivery[], retryInMs = 0): Promise<void> {
    if (deliveries.length === 0) return;
    try {
      await this.store.operations.releaseClaims(
        deliveries.map(({ id, claimToken }) => ({ id, claimToken, retryInMs })),
      );
      this.events.emit('claimsReleased', undefined);
    } catch (error) {
      this.logger.logError('Could not release leases, which will expire', error);
    }
  }
}

function toPulledDelivery(deliveryId: string, { headers, body }: SignedContent): PulledDelivery {
  const bytes = Buffer.concat(body);
  return isUtf8(bytes)
    ? { deliveryId, headers, body: bytes.toString() }
    : { deliveryId, headers, body: bytes.toString('base64'), bodyEncoding: 'base64' };
}
