import type { ClaimedRecord, StoredEndpoint } from './types.js';

/** An active pull registration. */
export interface PullQueue {
  key: number;
  tenantId: string;
  pullTokenDigest: string;
}

/** A delivery that a consumer has leased. Times are the store's, in Unix milliseconds. */
export interface LeaseRecord extends Omit<ClaimedRecord, 'eventId' | 'customEventId' | 'size' | 'format'> {
  leasedAt: number;
  leaseExpiresAt: number;
  now: number;
  trace: string | null;
}

export interface LeaseLookup {
  readonly leases: LeaseRecord[];
  readonly endpoints: StoredEndpoint[];
}
