import { Injectable } from '@nestjs/common';
import { DeliveryEngine } from '../engine/delivery-engine.js';
import { AcknowledgeDto, ReceiveOptionsDto, type PulledDeliveries } from '../model/delivery/pull.js';
import { WebhookError } from '../model/errors.js';
import { computePullTokenDigest, isPullEndpoint } from '../model/registration/pull-mode.js';
import { describeRegistration } from '../model/registration/registration-fields.js';
import { parseDto } from '../model/validation.js';
import { Store } from '../store/store.js';
import { BatchLoader } from '../util/batch-loader.js';
import {
  createInactiveRegistrationError,
  createRegistrationNotFoundError,
  validateRegistrationId,
} from './lookups.js';

/** An active pull registration. `pullTokenDigest` is set if the caller authenticated with its token. */
export interface PullAccess {
  readonly key: number;
  readonly tenantId: string;
  readonly pullTokenDigest?: string;
}

/** Finds a consumer's registration by its id or its token, and validates the consumer's input. */
@Injectable()
export class PullService {
  /** All pending tokens share one query, so requests with invalid tokens cannot queue ahead of valid ones. */
  private readonly queueLoader = new BatchLoader(async (digests: string[]) => {
    const queues = await this.store.operations.findPullQueues(digests);
    return new Map(queues.map((queue) => [queue.pullTokenDigest, queue]));
  });

  constructor(
    private readonly store: Store,
    private readonly engine: DeliveryEngine,
  ) {}

  findAccessByToken(token: string): Promise<PullAccess | undefined> {
    return this.queueLoader.load(computePullTokenDigest(token));
  }

  async requireAccess(tenantId: string, id: string): Promise<PullAccess> {
    const row = await this.store.forTenant(tenantId).findRegistration(tenantId, validateRegistrationId(id));
    if (!row) throw createRegistrationNotFoundError(id);
    if (!isPullEndpoint(row))
      throw new WebhookError(
        'conflict',
        `${describeRegistration(id)} has mode 'push'. Use a registration with mode 'pull'.`,
      );
    if (!row.active) throw createInactiveRegistrationError(describeRegistration(id));
    return { key: row.key, tenantId };
  }

  async receiveDeliveries(access: PullAccess, options: unknown): Promise<PulledDeliveries> {
    const request = Object.assign(parseDto(ReceiveOptionsDto, options, 'The receive options'), access);
    return { items: await this.engine.receiveDeliveries(request) };
  }

  acknowledgeDeliveries(access: PullAccess, input: unknown): Promise<number> {
    return this.engine.acknowledgeLeases(
      access,
      parseDto(AcknowledgeDto, input, 'The acknowledgement').deliveryIds,
    );
  }
}
