// The arguments and results of the operations on endpoint health and stored alerts. See `types.ts`.
import type { StoredAlertKind } from '../model/delivery/alert.js';
import type { HealthSample, HealthState } from '../model/delivery/endpoint-health.js';

/** The samples of one process. A retried write keeps its `id`, so that no sample is counted twice. */
export interface HealthBatch {
  readonly id: string;
  readonly endpoints: readonly { readonly key: number; readonly samples: readonly HealthSample[] }[];
}

export interface StoredEndpointHealth {
  key: number;
  tenantId: string;
  id: string;
  health: HealthState;
  /** 0 if the latest attempts are not failing. */
  failingSince: number;
  lastError: string | null;
  backlog: number;
  deadLetters: number;
}

export type UnhealthyEndpointCounts = Record<'failing' | 'paused' | 'degraded', number>;

export interface ClaimedAlert {
  id: string;
  kind: StoredAlertKind;
  tenantId: string;
  registrationId: string;
  registrationKey: number;
  /** The `HealthSample` that caused the alert, as JSON. */
  sample: string;
  /** The number of claims so far, which is also the fencing token. */
  claimCount: number;
}

export interface AlertClaimResult {
  readonly alerts: ClaimedAlert[];
  /** Until an incident change becomes final, which may store another alert. */
  readonly nextChangeInMs: number;
}

/** Extends a claim's lease, or schedules the retry of a failed handler. */
export interface AlertDelay extends Pick<ClaimedAlert, 'id' | 'claimCount'> {
  readonly delayMs: number;
}
