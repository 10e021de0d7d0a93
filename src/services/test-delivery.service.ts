import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { DeliveryEngine } from '../engine/delivery-engine.js';
import type { TestAttempt } from '../model/delivery/delivery.js';
import { WebhookError } from '../model/errors.js';
import { WebhookPayload } from '../model/event/payload.js';
import { isPullEndpoint } from '../model/registration/pull-mode.js';
import { describeRegistration } from '../model/registration/registration-fields.js';
import { Store } from '../store/store.js';
import { AuditLogService } from './audit-log.service.js';
import {
  validateRegistrationId,
  createInactiveRegistrationError,
  createRegistrationNotFoundError,
} from './lookups.js';

const MAX_CONCURRENT_TESTS_PER_TENANT = 32;
const MAX_TESTS_PER_WINDOW = 60;
const RATE_WINDOW_MS = 60_000;

/** Sends test requests, which are not stored and use none of the deliveries' concurrency slots. */
@Injectable()
export class TestDeliveryService {
  private readonly inFlightCounts = new Map<string, number>();
  /** The tests of each tenant in its current window. An entry expires when its window ends. */
  private readonly windows = new LRUCache<string, { testCount: number }>({
    maxSize: 100_000,
    sizeCalculation: () => 1,
    ttl: RATE_WINDOW_MS,
  });

  constructor(
    private readonly store: Store,
    private readonly auditLog: AuditLogService,
    private readonly engine: DeliveryEngine,
  ) {}

  async send(tenantId: string, id: string): Promise<TestAttempt> {
    const row = await this.store.forTenant(tenantId).findRegistration(tenantId, validateRegistrationId(id));
    if (!row) throw createRegistrationNotFoundError(id);
    if (!row.active) throw createInactiveRegistrationError(describeRegistration(id));
    if (isPullEndpoint(row))
      throw new WebhookError(
        'conflict',
        `${describeRegistration(id)} has mode 'pull', so there is no URL to send a test request to.`,
      );
    const inFlightCount = this.inFlightCounts.get(tenantId) ?? 0;
    if (inFlightCount >= MAX_CONCURRENT_TESTS_PER_TENANT)
      throw new WebhookError(
        'overloaded',
        `The tenant has reached the limit of ${MAX_CONCURRENT_TESTS_PER_TENANT} concurrent tests. Wait for one to end.`,
      );
    this.countAgainstRateLimit(tenantId);
    this.inFlightCounts.set(tenantId, inFlightCount + 1);
    try {
      const payload = WebhookPayload.fromJobEvent({
        tenantId,
        type: 'webhook.test',
        jobId: 'test',
      });
      await this.auditLog.savePendingEntry({ deliveryId: payload.deliveryId });
      return await this.engine.sendTest(row, payload);
    } finally {
      const remainingCount = this.inFlightCounts.get(tenantId)! - 1;
      if (remainingCount === 0) this.inFlightCounts.delete(tenantId);
      else this.inFlightCounts.set(tenantId, remainingCount);
    }
  }

  private countAgainstRateLimit(tenantId: string): void {
    const window = this.windows.get(tenantId);
    if (!window) return void this.windows.set(tenantId, { testCount: 1 });
    if (++window.testCount <= MAX_TESTS_PER_WINDOW) return;
    const seconds = Math.ceil(this.windows.getRemainingTTL(tenantId) / 1000);
    throw new WebhookError(
      'overloaded',
      `The tenant has reached the limit of ${MAX_TESTS_PER_WINDOW} tests a minute. Try again in ${seconds} s.`,
    );
  }
}
