import { Injectable } from '@nestjs/common';
import type { StoredEvent } from '../../model/event/payload.js';
import { decodeEventBodies, encodeEventBodies, type BuiltBody } from '../../model/format/event-bodies.js';
import { describeMissingFormat } from '../../model/format/format.js';
import { ResolvedWebhookOptions } from '../../model/resolved-options.js';
import { Store } from '../../store/store.js';
import { runInRootContext } from '../../util/async-context.js';
import type { ClaimedDelivery, DeliveryFormat } from '../claimed-delivery.js';
import { BodyBuilder } from '../enqueue/body-builder.js';

/** Finds the stored body of a delivery. If there is none, as after a replay in another format, it builds and stores one. */
@Injectable()
export class BodyLoader {
  /** By event and format, so that concurrent attempts share one build. */
  private readonly pendingBuilds = new Map<string, Promise<BuiltBody>>();

  constructor(
    private readonly options: ResolvedWebhookOptions,
    private readonly store: Store,
    private readonly bodyBuilder: BodyBuilder,
  ) {}

  /** Rejects if the delivery must stay queued: the store failed, or only other processes have the registration's format. */
  async loadBody(delivery: ClaimedDelivery, format: DeliveryFormat): Promise<BuiltBody> {
    if (!this.options.formats.findFormat(format.name)) {
      const message = describeMissingFormat(format.name);
      if (delivery.endpoint.registration.format === format.name) throw new Error(message);
      return {
        kind: 'error',
        message: `${message} Replay the delivery to send it in the registration's current format.`,
      };
    }
    const stored = decodeEventBodies(format.eventBodies).get(format.name);
    // A failed build is reported by the first attempt, so a later attempt follows a replay.
    if (stored && (stored.kind !== 'error' || delivery.totalAttemptCount === 0)) return stored;
    const key = `${format.eventRecordId} ${format.name}`;
    return this.pendingBuilds.getOrInsertComputed(key, () =>
      runInRootContext(() => this.buildAndStore(delivery.event, format)).finally(() =>
        this.pendingBuilds.delete(key),
      ),
    );
  }

  /** Optimistic concurrency: if another process stores this body first, its bytes are used. */
  private async buildAndStore(
    event: StoredEvent,
    { name, eventRecordId }: DeliveryFormat,
  ): Promise<BuiltBody> {
    const operations = this.store.forTenant(event.tenantId);
    for (let built: BuiltBody | undefined; ;) {
      const [row] = await operations.readEvents([eventRecordId]);
      if (!row) throw new Error(`The event ${eventRecordId} was erased.`);
      const bodies = decodeEventBodies(row.bodies);
      const stored = bodies.get(name);
      if (stored && stored.kind !== 'error') return stored;
      built ??= this.bodyBuilder.buildBody(event, name)!;
      if (built.kind === 'error') return built;
      if (
        await operations.replaceEventBodies(
          eventRecordId,
          row.bodies,
          encodeEventBodies(bodies.set(name, built)),
        )
      )
        return built;
    }
  }
}
