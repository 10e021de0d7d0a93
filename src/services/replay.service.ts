import { Inject, Injectable } from '@nestjs/common';
import { DeliveryEngine } from '../engine/delivery-engine.js';
import type { Page } from '../model/delivery/delivery.js';
import type {
  ReplayCause,
  ReplayKind,
  ReplayOptionsDto,
  ReplayProgress,
  ReplayRecord,
  ReplayResult,
  StartedReplay,
} from '../model/delivery/replay.js';
import { createInvalidInputError, quoteText, WebhookError } from '../model/errors.js';
import type { DeadLetterFilterDto } from '../model/query/filters.js';
import { buildPage, parsePage, type PageOptions } from '../model/query/paging.js';
import { generateUuid, getUuidTime, isUuid } from '../model/uuid.js';
import { Store } from '../store/store.js';
import type { ReplayBatchResult, StoredReplay, StoredReplayProgress } from '../store/types.js';
import { delayBetweenBatches } from './batch-delay.js';
import { createDeliveryNotFoundError } from './lookups.js';

export interface ReplayRequest {
  readonly tenantId: string | null;
  readonly kind: ReplayKind;
  /** The parsed filter. A duplicate call must have the same one. */
  readonly criteria: ReplayCause;
  readonly idempotencyKey: string | undefined;
  /** The time of the newest item to queue. It excludes the items that appear while the replay is being queued. */
  readonly upperBound: number;
}

/** Queues replays in batches, and reads their progress. */
@Injectable()
export class ReplayService {
  constructor(
    private readonly store: Store,
    @Inject(DeliveryEngine) private readonly engine: Pick<DeliveryEngine, 'notifyDeliveriesQueued'>,
  ) {}

  async replayDeadLetters(
    tenantId: string | null,
    criteria: DeadLetterFilterDto,
    { dryRun, idempotencyKey }: ReplayOptionsDto,
    onProgress?: (queuedCount: number) => void,
  ): Promise<ReplayResult> {
    const operations = this.store.forTenant(tenantId);
    if (dryRun) {
      const count = criteria.replayed ? 0 : await operations.countReplayableDeadLetters(tenantId, criteria);
      return { replayId: null, count };
    }
    const [newest] = criteria.replayed ? [] : await operations.listDeadLetters(tenantId, criteria, null, 1);
    return this.queueReplay(
      { tenantId, kind: 'replay', criteria, idempotencyKey, upperBound: newest?.failedAt ?? -1 },
      ({ id }) => operations.replayDeadLetters(tenantId, criteria, id),
      onProgress,
    );
  }

  /** Stores a replay, or finds that of a duplicate call, and calls `queueBatch` until it is fully queued. */
  async queueReplay(
    { criteria, ...request }: ReplayRequest,
    queueBatch: (replay: StoredReplay) => Promise<ReplayBatchResult>,
    onProgress?: (queuedCount: number) => void,
  ): Promise<StartedReplay> {
    const { registrationId, eventType, reason, httpStatus } = criteria;
    const replay = await this.store.forTenant(request.tenantId).createReplay({
      ...request,
      id: generateUuid(),
      filter: JSON.stringify({ registrationId, eventType, reason, httpStatus }),
      request: JSON.stringify(criteria),
    });
    if (replay === 'conflict') {
      throw new WebhookError(
        'conflict',
        `idempotencyKey ${quoteText(request.idempotencyKey!)} was used for a replay with different arguments. Use a new key.`,
      );
    }
    if (replay.isFullyQueued) return { replayId: replay.id, count: replay.total };
    for (;;) {
      const batch = await queueBatch(replay).finally(() => this.engine.notifyDeliveriesQueued());
      if (batch.isFullyQueued) return { replayId: replay.id, count: batch.total };
      onProgress?.(batch.total);
      await delayBetweenBatches();
    }
  }

  async getProgress(tenantId: string | null, replayId: unknown): Promise<ReplayProgress> {
    if (typeof replayId !== 'string' || replayId === '')
      throw createInvalidInputError('The replay id must be a string that is not empty.');
    const id = replayId.trim().toLowerCase();
    const row = isUuid(id) && (await this.store.forTenant(tenantId).findReplay(tenantId, id));
    if (!row) throw createDeliveryNotFoundError(replayId, 'Replay');
    return toReplayProgress(row);
  }

  async listReplays(tenantId: string | null, page: PageOptions): Promise<Page<ReplayRecord>> {
    const { cursor, limit } = parsePage<string>(page, isUuid);
    const rows = await this.store.forTenant(tenantId).listReplays(tenantId, cursor, limit + 1);
    return buildPage(rows.map(toReplayRecord), limit, ({ replayId }) => replayId);
  }
}

function toReplayProgress({
  total,
  pending,
  retrying,
  succeeded,
  dead,
}: StoredReplayProgress): ReplayProgress {
  // The remainder also covers the deliveries that were erased while pending, which have no row to count.
  return {
    total,
    pending,
    retrying,
    succeeded,
    dead,
    cancelled: total - pending - retrying - succeeded - dead,
  };
}

function toReplayRecord(row: StoredReplayProgress): ReplayRecord {
  return {
    replayId: row.id,
    tenantId: row.tenantId,
    kind: row.kind,
    filter: JSON.parse(row.filter) as ReplayCause,
    createdAt: getUuidTime(row.id),
    isFullyQueued: row.isFullyQueued === 1,
    ...toReplayProgress(row),
  };
}
