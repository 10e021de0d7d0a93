import type { DeadLetterSummary } from '../../../../model/delivery/dead-letter-entry.js';
import type * as model from '../../../../model/delivery/delivery.js';
import type { EndpointHealth as ServerEndpointHealth } from '../../../../model/delivery/endpoint-health.js';
import type { ReplayRecord } from '../../../../model/delivery/replay.js';
import type { EventRecord } from '../../../../model/event/event-record.js';
import type { FormatDescription } from '../../../../model/format/format-description.js';
import type { RegistrationView } from '../../../../model/registration/registration.js';
import type { AuditEntry as ServerAuditEntry } from '../../../../services/audit-log.service.js';
import type * as reports from '../../../../services/operator-reports.js';

export type { SearchMatch, SearchResult } from '../../../../model/query/search.js';
export type { DeadReason, DeliveryState, Page } from '../../../../model/delivery/delivery.js';

/** The JSON form of a server type: each `Date` is a string. */
type Json<Value> = Value extends Date
  ? string
  : Value extends object
    ? { [Key in keyof Value]: Json<Value[Key]> }
    : Value;

export type Endpoint = Json<RegistrationView>;
export type EndpointWithSecret = Endpoint & { secret: string; pullToken?: string };
export type Stats = Json<model.RegistrationStats>;
export type Attempt = Json<model.DeliveryAttempt>;
export type TestAttempt = Json<model.TestAttempt>;
export type Delivery = Json<model.DeliveryRecord>;
export type DeliveryDetail = Delivery & { attempts: Attempt[] };
export type DeadLetter = Json<DeadLetterSummary>;
export type DeadLetterGroup = Json<model.DeadLetterGroup>;
export type EndpointHealth = Json<ServerEndpointHealth>;
export type Replay = Json<ReplayRecord>;
export type StoredEvent = Json<EventRecord>;
export type Format = FormatDescription;
export type AuditEntry = Json<ServerAuditEntry>;
export type EndpointTrend = Json<reports.EndpointTrend>;
export type StoreSummary = reports.StoreSummary;

export type Session = TenantSession | OperatorSession;

export interface OperatorSession {
  role: 'operator';
  actor?: string;
  expiresAt: string;
}

interface TenantSession {
  tenantId: string;
  tenantName?: string | null;
  role: 'viewer' | 'manager';
  expiresAt: string;
}

export interface EventType {
  type: string;
  description: string | null;
  schema: unknown;
}
