import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { QUICK_RETRIES, type TestStore } from '../support/app.js';
import type { Receiver, ReceivedRequest } from '../support/receiver.js';

/** Returns the statuses that the receiver returns for `eventNumber`, in order, and the delivery's expected final state. */
function getExpectedOutcome(eventNumber: number): { statuses: number[]; state: string } {
  if (eventNumber % 53 === 0) return { statuses: [404], state: 'dead' };
  if (eventNumber % 211 === 0) return { statuses: Array(QUICK_RETRIES.maxAttempts).fill(500), state: 'dead' };
  return { statuses: eventNumber % 23 === 0 ? [503, 200] : [200], state: 'succeeded' };
}

interface ReceivedDelivery {
  eventNumber: number;
  requestCount: number;
  bodies: Set<string>;
}

/** Records acknowledged events and received requests in the test process, which no fault affects, and compares them with the store. */
export class DeliveryAuditor {
  /** Event numbers by delivery id. */
  readonly acknowledged = new Map<string, number>();
  private readonly receivedDeliveries = new Map<string, ReceivedDelivery>();
  /** By delivery id, the number of faults that occurred while the delivery was claimed. */
  private readonly faultCounts = new Map<string, number>();
  private deferral?: { requestCount: number; released: Promise<void>; release: () => void };

  constructor(
    private readonly store: TestStore,
    receiver: Receiver,
  ) {
    receiver.handler = (request) => {
      receiver.requests.length = 0;
      return this.handleRequest(request);
    };
  }

  /** Call this when a fault is injected. Each delivery that is claimed at that time is allowed one duplicate request. */
  async recordInFlightDeliveries(): Promise<void> {
    for (const { id } of await this.store.query(`select id from webhook_deliveries where phase = 'claimed'`))
      this.faultCounts.set(id, (this.faultCounts.get(id) ?? 0) + 1);
  }

  /** Delays the receiver's responses until `release` is called. `requestCount` counts the delayed requests. */
  deferResponses() {
    const { promise, resolve } = Promise.withResolvers<void>();
    return (this.deferral = { requestCount: 0, released: promise, release: resolve });
  }

  /** Returns the deliveries whose stored attempts or attempt count the receiver's responses do not account for. */
  async findUnexpectedAttempts() {
    const deliveries = await this.store.query('select id, attempts from webhook_deliveries');
    const attempts = await this.store.query(
      'select delivery_id, status, error from webhook_attempts order by number',
    );
    const attemptsById = Map.groupBy(attempts, (row) => row.delivery_id as string);
    return deliveries.flatMap(({ id, attempts: attemptCount }) => {
      const { eventNumber, requestCount } = this.receivedDeliveries.get(id)!;
      const { statuses } = getExpectedOutcome(eventNumber);
      const storedAttempts = attemptsById.get(id) ?? [];
      const storedStatuses = storedAttempts.map(({ status }) => status);
      // A duplicate request replaces one whose result was not stored, so leading statuses can then be absent.
      const expectedStatuses =
        storedStatuses.length < requestCount ? statuses.slice(-storedStatuses.length) : statuses;
      const isExpected =
        attemptCount === expectedStatuses.length && isDeepStrictEqual(storedStatuses, expectedStatuses);
      return isExpected ? [] : [{ id, attemptCount, storedAttempts, expectedStatuses }];
    });
  }

  async countPendingDeliveries(): Promise<number> {
    const [{ count }] = await this.store.query(
      'select count(*) as count from webhook_deliveries where phase is not null',
    );
    return Number(count);
  }

  /** Returns the run's metrics and, for each guarantee, the ids of the deliveries that violate it. */
  async audit() {
    const rows = await this.store.query('select id, state from webhook_deliveries');
    const states = new Map<string, string>(rows.map(({ id, state }) => [id, state]));
    // An attempt can time out on an overloaded machine or in a suspended process. Its retry is not a duplicate.
    const timeouts = await this.store.query('select delivery_id from webhook_attempts where status is null');
    const timeoutsById = Map.groupBy(timeouts, (row) => row.delivery_id as string);
    const countDuplicates = ({ eventNumber, requestCount }: ReceivedDelivery, id: string) =>
      Math.max(
        requestCount - getExpectedOutcome(eventNumber).statuses.length - (timeoutsById.get(id)?.length ?? 0),
        0,
      );
    const findReceivedIds = (predicate: (received: ReceivedDelivery, id: string) => boolean) =>
      [...this.receivedDeliveries].filter(([id, received]) => predicate(received, id)).map(([id]) => id);
    const deliveriesByEvent = Map.groupBy(this.receivedDeliveries, ([, { eventNumber }]) => eventNumber);
    return {
      metrics: {
        acknowledged: this.acknowledged.size,
        stored: states.size,
        succeeded: rows.filter(({ state }) => state === 'succeeded').length,
        dead: rows.filter(({ state }) => state === 'dead').length,
        duplicates: this.receivedDeliveries
          .entries()
          .reduce((sum, [id, received]) => sum + countDuplicates(received, id), 0),
        timeouts: timeouts.length,
      },
      violations: {
        lost: [...this.acknowledged]
          .filter(([id, eventNumber]) => this.receivedDeliveries.get(id)?.eventNumber !== eventNumber)
          .map(([id]) => id),
        stuck: [...states]
          .filter(([id, state]) => state === 'pending' || !this.receivedDeliveries.has(id))
          .map(([id]) => id),
        wrongFinalState: findReceivedIds(
          ({ eventNumber }, id) =>
            !timeoutsById.has(id) && states.get(id) !== getExpectedOutcome(eventNumber).state,
        ),
        missingAttempts: findReceivedIds(
          ({ eventNumber, requestCount }, id) =>
            !timeoutsById.has(id) && requestCount < getExpectedOutcome(eventNumber).statuses.length,
        ),
        unexpectedDuplicates: findReceivedIds(
          (received, id) => countDuplicates(received, id) > (this.faultCounts.get(id) ?? 0),
        ),
        bodyChanged: findReceivedIds(({ bodies }) => bodies.size > 1),
        idChanged: findReceivedIds(({ eventNumber }) => deliveriesByEvent.get(eventNumber)!.length > 1),
      },
    };
  }

  private async handleRequest({ headers, body, json }: ReceivedRequest): Promise<number> {
    const { eventNumber } = json.data as { eventNumber: number };
    const received = this.receivedDeliveries.getOrInsert(headers['webhook-id']!, {
      eventNumber,
      requestCount: 0,
      bodies: new Set(),
    });
    received.bodies.add(hash('sha1', body));
    const { statuses } = getExpectedOutcome(eventNumber);
    const status = statuses[received.requestCount++] ?? statuses.at(-1)!;
    if (this.deferral) {
      this.deferral.requestCount++;
      await this.deferral.released;
    }
    // The delay ensures that requests are in flight whenever a fault is injected.
    await sleep(eventNumber % 20);
    return status;
  }
}

export const NO_VIOLATIONS = {
  lost: [],
  stuck: [],
  wrongFinalState: [],
  missingAttempts: [],
  unexpectedDuplicates: [],
  bodyChanged: [],
  idChanged: [],
};
