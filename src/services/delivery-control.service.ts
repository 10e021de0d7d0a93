import { Injectable } from '@nestjs/common';
import { DeliveryEngine } from '../engine/delivery-engine.js';
import { splitIntoBatches } from '../store/batches.js';
import { LockedError, Store } from '../store/store.js';
import type { DeliveryControl } from '../store/types.js';
import { delayBetweenBatches, LOCK_TIMEOUT_MS } from './batch-delay.js';

/** Retries and cancels pending deliveries, in batches. */
@Injectable()
export class DeliveryControlService {
  constructor(
    private readonly store: Store,
    private readonly engine: DeliveryEngine,
  ) {}

  /** Resolves with the number of deliveries that it changed. */
  async applyControl(control: DeliveryControl): Promise<number> {
    let totalCount = 0;
    let hasCancelledClaims = false;
    for await (const batch of this.listCandidateBatches(control)) {
      const { count, claimedCount } = await this.applyToBatch(control, batch);
      totalCount += count;
      hasCancelledClaims ||= claimedCount > 0;
      await delayBetweenBatches();
    }
    if (hasCancelledClaims) await this.engine.waitForRemoteBuffers();
    return totalCount;
  }

  private async *listCandidateBatches(control: DeliveryControl): AsyncGenerator<string[], void> {
    const operations = this.store.forTenant(control.tenantId);
    // Cancelling the oldest first would make the next delivery of an ordering key ready before its batch is reached.
    const direction = control.action === 'cancel' ? 'desc' : 'asc';
    let candidates = await operations.findControlCandidates(control);
    for (;;) {
      const ids = candidates.ids.sort();
      yield* splitIntoBatches(direction === 'asc' ? ids : ids.reverse());
      if (!candidates.remainingRange) return;
      candidates = await operations.scanControlCandidates(control, candidates.remainingRange, direction);
    }
  }

  /** Repeats the change for the deliveries that another transaction has locked. */
  private async applyToBatch(
    control: DeliveryControl,
    batch: string[],
  ): Promise<{ count: number; claimedCount: number }> {
    const totals = { count: 0, claimedCount: 0 };
    const deadline = performance.now() + LOCK_TIMEOUT_MS;
    for (let ids = batch; ;) {
      const { count, claimedCount, skippedIds } = await this.store
        .forTenant(control.tenantId)
        .applyDeliveryControl(control, ids)
        // A write can commit and then report an error.
        .finally(() => this.notifyEngine(control));
      totals.count += count;
      totals.claimedCount += claimedCount;
      if (skippedIds.length === 0) return totals;
      if (performance.now() > deadline) throw new LockedError();
      ids = skippedIds;
      await delayBetweenBatches();
    }
  }

  private notifyEngine({ action, tenantId }: DeliveryControl): void {
    if (action === 'cancel') this.engine.notifyDeliveriesRemoved(tenantId);
    // A cancellation can make the next delivery of an ordering key ready.
    this.engine.notifyDeliveriesQueued();
  }
}
