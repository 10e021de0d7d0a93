import type { DeliveryState } from '../../src/index.js';

export interface Endpoint {
  readonly tenantId: string;
  readonly id: string;
  active: boolean;
  exists: boolean;
  paused: boolean;
  events: string[];
  /** The HTTP status that the endpoint's receiver currently returns. */
  status: number;
}

export interface Delivery {
  readonly id: string;
  readonly endpoint: Endpoint;
  readonly jobId: string;
  readonly data: number;
  /** The engine runs concurrently with the test, so between observations the model knows only a set of states. */
  possibleStates: Set<DeliveryState>;
  /** Whether a request may have started since the last observation. */
  mayBeInFlight: boolean;
  /** 1 plus the number of replays. */
  enqueueCount: number;
}

/** Predicts the state of each delivery, without a queue, clock or store. */
export class ReferenceModel {
  readonly endpoints: Endpoint[] = ['acme', 'globex'].flatMap((tenantId) =>
    ['a', 'b'].map((id) => ({
      tenantId,
      id,
      active: false,
      exists: false,
      paused: false,
      events: [],
      status: 200,
    })),
  );
  readonly deliveries: Delivery[] = [];

  listSubscribedEndpoints(tenantId: string, type: string): Endpoint[] {
    return this.endpoints.filter(
      (endpoint) =>
        endpoint.tenantId === tenantId &&
        endpoint.active &&
        (endpoint.events.length === 0 || endpoint.events.includes(type)),
    );
  }

  addDelivery(fields: Pick<Delivery, 'id' | 'endpoint' | 'jobId' | 'data'>): void {
    this.deliveries.push({
      ...fields,
      possibleStates: new Set(['pending']),
      mayBeInFlight: false,
      enqueueCount: 1,
    });
  }

  requeue(delivery: Delivery): void {
    delivery.possibleStates = new Set(['pending']);
    delivery.mayBeInFlight = false;
    delivery.enqueueCount += 1;
  }

  unregister(endpoint: Endpoint): void {
    endpoint.active = false;
    for (const { possibleStates } of this.deliveries.filter((delivery) => delivery.endpoint === endpoint))
      if (possibleStates.delete('pending')) possibleStates.add('cancelled');
  }

  /** Adds the states that each delivery may reach before the next step. */
  advanceTime(): void {
    for (const delivery of this.deliveries) {
      const { possibleStates, endpoint } = delivery;
      delivery.mayBeInFlight ||= possibleStates.has('pending') && !endpoint.paused;
      if (delivery.mayBeInFlight) possibleStates.add(endpoint.status === 200 ? 'succeeded' : 'dead');
    }
  }

  /** Returns the states that the delivery may have once the engine is idle. */
  listQuiescentStates({ possibleStates, endpoint }: Delivery): DeliveryState[] {
    return [...possibleStates].filter((state) => state !== 'pending' || endpoint.paused);
  }

  recordObservedState(delivery: Delivery, state: DeliveryState): void {
    delivery.possibleStates = new Set([state]);
    delivery.mayBeInFlight = false;
  }
}
