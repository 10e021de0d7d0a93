import type { PatternSet } from '../../model/event/pattern-set.js';
import type { StoredEvent } from '../../model/event/payload.js';
import { FilterMatcher, type CompiledFilter } from '../../model/filter/filter-matcher.js';
import { TimeSlicer } from '../../util/time-slicer.js';
import type { Endpoint } from '../attempt/endpoint-cache.js';
import type { EnqueueRequest } from './enqueue-request.js';

/** The filter steps that may run without yielding to the event loop. A step takes tens of nanoseconds. */
export const MAX_INLINE_STEPS = 20_000;
/** The filter steps between two checks of a time slice's deadline. */
const STEPS_PER_CHECK = 4000;
/** `evaluateAhead` starts no further event after this long, so that the finished ones are stored. */
const MAX_EVALUATE_AHEAD_MS = 20;

/** What a registration subscribes to. */
export interface Criteria {
  readonly patterns: PatternSet;
  readonly filter: CompiledFilter | undefined;
}

export interface Subscription {
  readonly endpoint: Endpoint;
  readonly revision: number;
  /** `undefined` until `loadPatterns` has read criteria that were too long for the first query. */
  criteria: Criteria | undefined;
}

/** An event with the endpoints that receive it. */
export interface RoutedEvent {
  readonly request: EnqueueRequest;
  readonly endpoints: readonly Endpoint[];
}

interface InlineResult extends RoutedEvent {
  readonly filterStepCount: number;
}

/**
 * Applies event patterns and filters. Cheap filters are evaluated inline, and the others in time slices that the tenants
 * share round-robin. Every method requires that all `criteria` are loaded.
 */
export class EventRouter {
  private readonly slicer = new TimeSlicer();
  /** Keeps each request's results, so that routing it again evaluates only the filters that have changed. */
  private readonly matchersByRequest = new WeakMap<EnqueueRequest, FilterMatcher>();

  /** Whether the tenant has work that waits for time slices. */
  isEvaluating(tenantId: string): boolean {
    return this.slicer.hasTasks(tenantId);
  }

  /** Returns `undefined` if the filters are too costly to evaluate inline. It succeeds after `evaluateAhead`. */
  tryRouteEvent(subscriptions: readonly Subscription[], request: EnqueueRequest): InlineResult | undefined {
    const endpoints: Endpoint[] = [];
    let matcher: FilterMatcher | undefined;
    let stepBudget = 0;
    for (const subscription of subscriptions) {
      if (!isCandidate(subscription, request)) continue;
      const filter = getApplicableFilter(subscription, request);
      if (filter && !matcher) {
        matcher = this.getMatcher(request);
        stepBudget = matcher.isParsingLongerThan(MAX_INLINE_STEPS) ? 0 : MAX_INLINE_STEPS;
        matcher.remainingSteps = stepBudget;
      }
      const result = filter ? matcher!.matchFilter(filter) : true;
      if (result === undefined) return undefined;
      if (result) endpoints.push(subscription.endpoint);
    }
    matcher?.releaseDocument();
    return { request, endpoints, filterStepCount: stepBudget - (matcher?.remainingSteps ?? 0) };
  }

  /** Evaluates the filters for the first of `requests` in time slices, and for as many more as `MAX_EVALUATE_AHEAD_MS` allows. */
  evaluateAhead(
    tenantId: string,
    subscriptions: readonly Subscription[],
    requests: readonly EnqueueRequest[],
  ): Promise<void> {
    return this.slicer.runTask(tenantId, this.evaluateAheadInSteps(subscriptions, requests));
  }

  /** Routes any number of one tenant's events. A tenant's calls resolve in the order in which they were made. */
  async routeEvents(
    tenantId: string,
    subscriptions: readonly Subscription[],
    requests: readonly EnqueueRequest[],
  ): Promise<RoutedEvent[]> {
    const routedEvents: RoutedEvent[] = [];
    let remainingSteps = this.isEvaluating(tenantId) ? 0 : MAX_INLINE_STEPS;
    while (routedEvents.length < requests.length) {
      const routed = remainingSteps > 0 && this.tryRouteEvent(subscriptions, requests[routedEvents.length]!);
      if (!routed) {
        await this.slicer.runTask(tenantId, this.routeInSteps(subscriptions, requests, routedEvents));
        break;
      }
      routedEvents.push(routed);
      remainingSteps -= 1 + subscriptions.length + routed.filterStepCount;
    }
    return routedEvents;
  }

  /** Evaluates one filter on an event that is not stored, in the tenant's time slices. */
  matchFilter(tenantId: string, filter: CompiledFilter, event: FilteredEvent): Promise<boolean> {
    return this.slicer.runTask(tenantId, matchInSteps(new FilterMatcher(event), filter));
  }

  /** Rejects every call that waits for time slices, now or later. */
  abortEvaluations(error: Error): void {
    this.slicer.abortTasks(error);
  }

  private getMatcher(request: EnqueueRequest): FilterMatcher {
    return this.matchersByRequest.getOrInsertComputed(request, ({ event }) => new FilterMatcher(event));
  }

  private *evaluateAheadInSteps(
    subscriptions: readonly Subscription[],
    requests: readonly EnqueueRequest[],
  ): Generator<void, void> {
    const deadline = performance.now() + MAX_EVALUATE_AHEAD_MS;
    for (const request of requests) {
      yield* this.evaluateFilters(subscriptions, request);
      if (performance.now() > deadline) return;
    }
  }

  /** Appends the requests that `routedEvents` does not have yet. */
  private *routeInSteps(
    subscriptions: readonly Subscription[],
    requests: readonly EnqueueRequest[],
    routedEvents: RoutedEvent[],
  ): Generator<void, void> {
    for (const request of requests.values().drop(routedEvents.length)) {
      yield* this.evaluateFilters(subscriptions, request);
      routedEvents.push(this.tryRouteEvent(subscriptions, request)!);
    }
  }

  private *evaluateFilters(
    subscriptions: readonly Subscription[],
    request: EnqueueRequest,
  ): Generator<void, void> {
    let matcher: FilterMatcher | undefined;
    for (const subscription of subscriptions) {
      const filter = getApplicableFilter(subscription, request);
      if (!filter || !isCandidate(subscription, request)) continue;
      yield* matchInSteps((matcher ??= this.getMatcher(request)), filter);
    }
    matcher?.releaseDocument();
    yield;
  }
}

export type FilteredEvent = Pick<StoredEvent, 'type' | 'jobId' | 'data'>;

function* matchInSteps(matcher: FilterMatcher, filter: CompiledFilter): Generator<void, boolean> {
  for (;;) {
    const result = matcher.matchFilter(filter);
    if (result !== undefined) return result;
    yield;
    matcher.remainingSteps = STEPS_PER_CHECK;
  }
}

function isCandidate({ endpoint, criteria }: Subscription, request: EnqueueRequest): boolean {
  const { event, target, candidateId } = request;
  const { id } = endpoint.registration;
  if (target) return id === target.registrationId;
  return (candidateId === undefined || id === candidateId) && criteria!.patterns.matches(event.type);
}

function getApplicableFilter(
  { criteria }: Subscription,
  { target }: EnqueueRequest,
): CompiledFilter | undefined {
  return target ? undefined : criteria!.filter;
}
