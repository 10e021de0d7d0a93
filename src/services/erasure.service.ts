import { Injectable } from '@nestjs/common';
import { DeliveryEngine } from '../engine/delivery-engine.js';
import { LockedError, Store } from '../store/store.js';
import type { ErasureProgress } from '../store/types.js';
import { delayBetweenBatches, LOCK_TIMEOUT_MS } from './batch-delay.js';

/** Deletes all stored data of a tenant or a job, in batches. */
@Injectable()
export class ErasureService {
  constructor(
    private readonly store: Store,
    private readonly engine: DeliveryEngine,
  ) {}

  async erase(tenantId: string, jobId?: string): Promise<void> {
    const operations = this.store.forTenant(tenantId);
    const eraseBatch = (): Promise<ErasureProgress> =>
      jobId === undefined ? operations.eraseTenant(tenantId) : operations.eraseJob(tenantId, jobId);
    let lastProgressAt = performance.now();
    for (let status = await eraseBatch(); status !== 'done'; status = await eraseBatch()) {
      if (status === 'progress') lastProgressAt = performance.now();
      else if (performance.now() - lastProgressAt > LOCK_TIMEOUT_MS) throw new LockedError();
      await delayBetweenBatches();
    }
    this.engine.notifyDeliveriesRemoved(tenantId);
  }
}
