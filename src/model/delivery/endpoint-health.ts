/** In the order of `listEndpointHealth`, worst first. */
export const HEALTH_STATES = ['failing', 'paused', 'degraded', 'healthy', 'idle'] as const;
/** The health of an endpoint, computed from its latest attempts. */
export type HealthState = (typeof HEALTH_STATES)[number];

/** The health of one active registration. */
export interface EndpointHealth {
  tenantId: string;
  registrationId: string;
  health: HealthState;
  /** When the consecutive failures began, or `null` unless the last 5 attempts, or all so far, have failed. */
  failingSince: Date | null;
  /** The error of the latest failure among the last 20 attempts, or `null` if none of them failed. */
  lastError: string | null;
  /** Pending deliveries. */
  backlog: number;
  /** The number of dead letters that have not been replayed. */
  deadLetters: number;
}

/** An endpoint without an attempt for this long is idle. */
export const IDLE_AFTER_MS = 24 * 3_600_000;
/** The number of attempts that health is computed from. */
export const WINDOW_SIZE = 20;
export const FAILURES_TO_OPEN_INCIDENT = 5;
const SUCCESSES_TO_CLOSE_INCIDENT = 3;
const FAILURES_TO_DEGRADE = 2;

/** What health and its alerts need to know about one attempt. */
export interface HealthSample {
  /** When the attempt's result was stored, in Unix milliseconds. It orders the samples of all processes. */
  readonly recordedAt: number;
  readonly startedAt: number;
  readonly deliveryId: string;
  readonly eventType: string;
  readonly httpStatus: number | null;
  /** `null` if the attempt succeeded. */
  readonly error: string | null;
}

/** The summary of an endpoint's attempts up to some point. */
export interface AttemptWindow {
  /** The last `WINDOW_SIZE` attempts, oldest first: `S` for a success and `F` for a failure. */
  readonly outcomes: string;
  /** The start of the first failure since the last success. */
  readonly failuresStartedAt: number | null;
  readonly lastError: string | null;
  readonly isIncidentOpen: boolean;
}

export const EMPTY_WINDOW: AttemptWindow = {
  outcomes: '',
  failuresStartedAt: null,
  lastError: null,
  isIncidentOpen: false,
};

/** `sample` opened or closed an incident. */
export interface IncidentChange {
  readonly kind: 'failing' | 'recovered';
  readonly sample: HealthSample;
}

/** Returns the window after `samples`, which are in order, and the incidents that they open and close. */
export function applySamples(
  initialWindow: AttemptWindow,
  samples: readonly HealthSample[],
): { window: AttemptWindow; changes: IncidentChange[] } {
  let { outcomes, failuresStartedAt, lastError, isIncidentOpen } = initialWindow;
  const changes: IncidentChange[] = [];
  for (const sample of samples) {
    const hasFailed = sample.error !== null;
    outcomes = (outcomes + (hasFailed ? 'F' : 'S')).slice(-WINDOW_SIZE);
    failuresStartedAt = hasFailed ? Math.min(failuresStartedAt ?? Infinity, sample.startedAt) : null;
    lastError = sample.error ?? (outcomes.includes('F') ? lastError : null);
    const trigger = isIncidentOpen
      ? 'S'.repeat(SUCCESSES_TO_CLOSE_INCIDENT)
      : 'F'.repeat(FAILURES_TO_OPEN_INCIDENT);
    if (!outcomes.endsWith(trigger)) continue;
    isIncidentOpen = !isIncidentOpen;
    changes.push({ kind: isIncidentOpen ? 'failing' : 'recovered', sample });
  }
  return { window: { outcomes, failuresStartedAt, lastError, isIncidentOpen }, changes };
}

/** The health of an endpoint that is neither paused nor idle. `outcomes` has at least one attempt. */
export function classifyOutcomes(outcomes: string): Exclude<HealthState, 'paused' | 'idle'> {
  if (!outcomes.slice(-FAILURES_TO_OPEN_INCIDENT).includes('S')) return 'failing';
  return outcomes.replaceAll('S', '').length >= FAILURES_TO_DEGRADE ? 'degraded' : 'healthy';
}
