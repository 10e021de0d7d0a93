import { Injectable } from '@nestjs/common';
import { requireTenantId, type TenantContext } from '../model/access/tenant.js';
import type { JobEvent } from '../model/event/job-event.js';
import { EventPublisherService, type PublishOptions } from '../services/event-publisher.service.js';
import { TransactionResolver } from '../services/transaction-resolver.js';

/** How an event from the bus is stored. `transaction` is already resolved, so `undefined` means outside any. */
export interface StoreOptions extends PublishOptions {
  readonly transaction?: unknown;
}

/** The built-in listener of `JobEvents`: turns each job event into deliveries. */
@Injectable()
export class JobEventListener {
  /** @internal */
  constructor(
    private readonly publisher: EventPublisherService,
    private readonly transactions: TransactionResolver,
  ) {}

  /**
   * Resolves once the deliveries are durable, or written in the current transaction. Dispatching the same event afterwards
   * creates no further deliveries.
   */
  async handle(tenant: TenantContext, event: JobEvent): Promise<void> {
    const transaction = this.transactions.resolve(undefined);
    await this.publisher.runBusScope(event, transaction, () =>
      this.storeEvent(tenant, event, { transaction }),
    );
  }

  /** @internal */
  async storeEvent(tenant: TenantContext, event: JobEvent, options: StoreOptions): Promise<void> {
    await this.publisher.publishFromBus(requireTenantId(tenant), event, options.transaction, options);
  }
}
