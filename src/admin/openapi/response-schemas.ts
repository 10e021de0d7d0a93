import { DEAD_REASONS, DELIVERY_STATES } from '../../model/delivery/delivery.js';
import { HEALTH_STATES } from '../../model/delivery/endpoint-health.js';
import { REPLAY_KINDS } from '../../model/delivery/replay.js';
import { RetryPolicyDto } from '../../model/delivery/retry-policy.js';
import { WAIT_REASONS } from '../../model/delivery/wait-reason.js';
import { buildFieldSchemas, type JsonSchema } from '../../model/field.decorator.js';
import { IDENTIFIER_SCHEMA } from '../../model/validation.js';
import { buildEnvelopeSchema } from '../../model/format/built-in-formats.js';
import { REGISTRATION_MODES } from '../../model/registration/pull-mode.js';
import { AUDIT_ACTIONS } from '../../services/audit-log.service.js';
import { FORMAT_PROPERTIES } from './format-schemas.js';

// These are OpenAPI 3.0 schemas, which @nestjs/swagger converts if the application generates a 3.1 document.

export type Properties = Readonly<Record<string, JsonSchema>>;
export type ResponseSchemaName = keyof typeof RESPONSE_SCHEMAS;

const STRING = { type: 'string' };
const IDENTIFIER = IDENTIFIER_SCHEMA;
const UUID = { type: 'string', format: 'uuid' };
const TIME = { type: 'string', format: 'date-time' };
const INTEGER = { type: 'integer' };
const NUMBER = { type: 'number' };
const BOOLEAN = { type: 'boolean' };
const ANY_OBJECT = { type: 'object', additionalProperties: true };

const describe = (description: string, schema: JsonSchema): JsonSchema => ({ ...schema, description });
const describeEnum = (values: readonly string[]): JsonSchema => ({ type: 'string', enum: [...values] });
const describeArray = (items: JsonSchema): JsonSchema => ({ type: 'array', items });

function makeNullable(schema: JsonSchema): JsonSchema {
  return { ...schema, nullable: true, ...(Array.isArray(schema.enum) && { enum: [...schema.enum, null] }) };
}

export function createReference(name: string): JsonSchema {
  return { $ref: `#/components/schemas/${name}` };
}

/** A response object, in which every field of `properties` is required. */
function describeObject(
  description: string,
  properties: Properties,
  optionalProperties?: Properties,
): JsonSchema {
  return {
    type: 'object',
    description,
    properties: { ...properties, ...optionalProperties },
    required: Object.keys(properties),
  };
}

function describePage(description: string, item: string): JsonSchema {
  return describeObject(description, {
    items: describeArray(createReference(item)),
    nextCursor: describe(
      'Pass it as cursor for the next page. It is null on the last page.',
      makeNullable(STRING),
    ),
  });
}

const EVENTS = describe(
  'Exact types, or prefixes that end in *. An empty list means all types.',
  describeArray(IDENTIFIER),
);

const REGISTRATION: Properties = {
  id: IDENTIFIER,
  tenantId: IDENTIFIER,
  mode: describeEnum(REGISTRATION_MODES),
  url: describe('Empty if mode is pull.', STRING),
  events: EVENTS,
  filter: describe('A MongoDB-style query that an event must match.', makeNullable(ANY_OBJECT)),
  active: BOOLEAN,
  paused: BOOLEAN,
  pauseReason: makeNullable(describeEnum(['manual', 'failing', 'gone'])),
  ordered: BOOLEAN,
  format: IDENTIFIER,
  publicKey: describe(
    'The key that verifies its Ed25519 signatures, if its format has them.',
    makeNullable(STRING),
  ),
  headerNames: describeArray(STRING),
  auth: makeNullable(
    describeObject('The OAuth2 settings, without the client secret.', {
      type: describeEnum(['oauth2']),
      tokenUrl: STRING,
      clientId: STRING,
      scopes: describeArray(STRING),
      audience: makeNullable(STRING),
    }),
  ),
  tls: makeNullable(
    describeObject('The client certificate and extra roots, without the private key.', {
      cert: STRING,
      ca: makeNullable(STRING),
      subject: STRING,
      fingerprint: describe('SHA-256.', STRING),
      expiresAt: TIME,
    }),
  ),
  description: makeNullable(STRING),
  metadata: makeNullable(ANY_OBJECT),
  retryPolicy: makeNullable(
    describeObject('The policy of this endpoint, if it has one.', buildFieldSchemas(RetryPolicyDto)),
  ),
  timeoutMs: makeNullable(INTEGER),
  rateLimitPerSecond: makeNullable(NUMBER),
  overlapEndsAt: describe('When the previous secret stops being used.', makeNullable(TIME)),
  createdAt: TIME,
  updatedAt: TIME,
};

const PULL_TOKEN: Properties = {
  pullToken: describe(
    'Returned once, by the request that creates a pull endpoint or replaces its secret.',
    STRING,
  ),
};

const ATTEMPT: Properties = {
  number: INTEGER,
  startedAt: TIME,
  durationMs: NUMBER,
  httpStatus: makeNullable(INTEGER),
  error: makeNullable(STRING),
  responseBody: describe('The first 2 KiB.', makeNullable(STRING)),
};

const DELIVERY_IDS: Properties = {
  deliveryId: UUID,
  tenantId: IDENTIFIER,
  registrationId: IDENTIFIER,
  eventId: IDENTIFIER,
  jobId: describe('null for an event without a job.', makeNullable(IDENTIFIER)),
  eventType: IDENTIFIER,
};

const DELIVERY: Properties = {
  ...DELIVERY_IDS,
  state: describeEnum(DELIVERY_STATES),
  reason: makeNullable(describeEnum(DEAD_REASONS)),
  attemptCount: INTEGER,
  lastHttpStatus: makeNullable(INTEGER),
  lastError: makeNullable(STRING),
  createdAt: TIME,
  waitingFor: describe(
    'What a pending delivery waits for, other than a free worker.',
    makeNullable(describeEnum(WAIT_REASONS)),
  ),
  nextAttemptAt: makeNullable(TIME),
  finishedAt: makeNullable(TIME),
};

const ENDPOINT_HEALTH: Properties = {
  tenantId: IDENTIFIER,
  registrationId: IDENTIFIER,
  health: describeEnum(HEALTH_STATES),
  failingSince: describe('When the consecutive failures began.', makeNullable(TIME)),
  lastError: describe('The latest error among the last 20 attempts.', makeNullable(STRING)),
  backlog: INTEGER,
  deadLetters: INTEGER,
};

const REPLAY_PROGRESS: Properties = {
  total: describe('The sum of the other counts.', INTEGER),
  pending: describe('Pending, with no failed attempt since the replay.', INTEGER),
  retrying: describe('Pending, after a failed attempt.', INTEGER),
  succeeded: INTEGER,
  dead: INTEGER,
  cancelled: describe('Cancelled, or erased while pending.', INTEGER),
};

const EVENT: Properties = {
  eventId: IDENTIFIER,
  tenantId: IDENTIFIER,
  eventType: IDENTIFIER,
  jobId: makeNullable(IDENTIFIER),
  orderingKey: makeNullable(IDENTIFIER),
  occurredAt: TIME,
  deliverAt: makeNullable(TIME),
  createdAt: describe('When it was enqueued.', TIME),
  dataBytes: describe('The size of its data as JSON.', INTEGER),
};

/** The names have a prefix, because these components share a document with the application's own. */
export const RESPONSE_SCHEMAS = {
  WebhookError: describeObject('An error.', {
    statusCode: INTEGER,
    code: describe('Stable across releases.', STRING),
    message: describe('A description, which may change between releases.', STRING),
  }),

  WebhookRegistration: describeObject('An endpoint.', REGISTRATION, PULL_TOKEN),
  WebhookRegistrationWithSecret: describeObject(
    'The endpoint with its secret, which is returned only in this response.',
    {
      ...REGISTRATION,
      secret: STRING,
      standardSecret: describe('The same secret, in the format of the Standard Webhooks libraries.', STRING),
    },
    PULL_TOKEN,
  ),
  WebhookRegistrationPage: describePage('A page of endpoints.', 'WebhookRegistration'),
  WebhookPulledDeliveries: describeObject(
    'The leased deliveries. The list is empty if none arrived in time.',
    {
      items: describeArray(
        describeObject(
          'A delivery, signed as a request would be.',
          { deliveryId: UUID, headers: { type: 'object', additionalProperties: STRING }, body: STRING },
          { bodyEncoding: describe('Present only if the body is not UTF-8.', describeEnum(['base64'])) },
        ),
      ),
    },
  ),
  WebhookAcknowledged: describeObject('How many deliveries this request marked as succeeded.', {
    count: INTEGER,
  }),
  WebhookFilterTest: describeObject('Whether the sample event matches the filter.', { matches: BOOLEAN }),
  WebhookTestAttempt: describeObject('The result of the test request.', {
    deliveryId: UUID,
    succeeded: BOOLEAN,
    ...ATTEMPT,
  }),

  WebhookPayload: describe(
    'The body in the default format.',
    buildEnvelopeSchema(IDENTIFIER, { description: 'Any JSON value.' }, makeNullable(STRING)),
  ),
  WebhookAttempt: describeObject('One request and its result.', ATTEMPT),
  WebhookDelivery: describeObject('The delivery of one event to one endpoint.', DELIVERY),
  WebhookDeliveryDetail: describeObject('The delivery with its payload and its attempts, oldest first.', {
    ...DELIVERY,
    payload: createReference('WebhookPayload'),
    format: IDENTIFIER,
    formattedBody: describe(
      'The body that a format other than the default one has built.',
      makeNullable(STRING),
    ),
    attempts: describeArray(createReference('WebhookAttempt')),
  }),
  WebhookDeliveryPage: describePage('A page of deliveries, newest first.', 'WebhookDelivery'),

  WebhookDeadLetter: describeObject('A delivery that failed permanently.', {
    ...DELIVERY_IDS,
    payload: createReference('WebhookPayload'),
    attempts: INTEGER,
    lastError: STRING,
    lastHttpStatus: makeNullable(INTEGER),
    reason: describeEnum(DEAD_REASONS),
    failedAt: TIME,
    replayed: BOOLEAN,
  }),
  WebhookDeadLetterPage: describePage('A page of dead letters, newest first.', 'WebhookDeadLetter'),
  WebhookDeadLetterGroup: describeObject('The dead letters with the same endpoint, reason and status.', {
    tenantId: IDENTIFIER,
    registrationId: IDENTIFIER,
    reason: describeEnum(DEAD_REASONS),
    httpStatus: makeNullable(INTEGER),
    count: INTEGER,
    firstFailedAt: TIME,
    lastFailedAt: TIME,
  }),
  WebhookDeadLetterGroupPage: describePage('All the groups.', 'WebhookDeadLetterGroup'),
  WebhookBulkReplayResult: describeObject('How many were queued, or would be.', {
    replayId: describe('null for a dry run.', makeNullable(UUID)),
    count: INTEGER,
    dryRun: BOOLEAN,
  }),
  WebhookReplayProgress: describeObject(
    'The deliveries of one replay, by their outcome in it.',
    REPLAY_PROGRESS,
  ),
  WebhookReplay: describeObject('A replay or backfill, with its progress.', {
    replayId: UUID,
    tenantId: describe('null for a replay across all tenants.', makeNullable(IDENTIFIER)),
    kind: describeEnum(REPLAY_KINDS),
    filter: describe('Those of these fields that its filter had.', {
      type: 'object',
      properties: {
        registrationId: IDENTIFIER,
        eventType: IDENTIFIER,
        reason: describeEnum(DEAD_REASONS),
        httpStatus: makeNullable(INTEGER),
      },
    }),
    createdAt: TIME,
    isFullyQueued: describe('false while the request is in progress, or if it was interrupted.', BOOLEAN),
    ...REPLAY_PROGRESS,
  }),
  WebhookReplayPage: describePage('A page of replays, newest first.', 'WebhookReplay'),
  WebhookReplayResult: describeObject('The delivery is queued.', { deliveryId: UUID }),
  WebhookDeliveryControlResult: describeObject('How many deliveries were changed.', { count: INTEGER }),
  WebhookClearResult: describeObject('How many were deleted.', { count: INTEGER }),

  WebhookStats: describeObject(
    'The statistics of one endpoint. Attempt counts cover the current hour and the 23 hours before it.',
    {
      tenantId: IDENTIFIER,
      registrationId: IDENTIFIER,
      backlog: INTEGER,
      oldestWaitingMs: makeNullable(NUMBER),
      deadLetters: INTEGER,
      succeeded: INTEGER,
      failed: INTEGER,
      successRate: makeNullable(NUMBER),
      latencyMs: makeNullable(describeObject('Percentiles.', { p50: NUMBER, p95: NUMBER, p99: NUMBER })),
      hours: describeArray(
        describeObject('An hour that had attempts.', { start: TIME, succeeded: INTEGER, failed: INTEGER }),
      ),
    },
  ),
  WebhookStatsPage: describePage('The statistics of each endpoint.', 'WebhookStats'),

  WebhookEndpointHealth: describeObject('The health of one active endpoint.', ENDPOINT_HEALTH),
  WebhookEndpointHealthPage: describePage('A page of endpoints, worst first.', 'WebhookEndpointHealth'),

  WebhookEvent: describeObject('A stored event, without its data.', EVENT),
  WebhookEventDetail: describeObject('The event with its data.', {
    ...EVENT,
    data: { description: 'Any JSON value.' },
  }),
  WebhookEventPage: describePage('A page of events, newest first.', 'WebhookEvent'),

  WebhookEventType: describeObject('An event type.', {
    type: IDENTIFIER,
    description: makeNullable(STRING),
    schema: describe('The JSON Schema of its data.', makeNullable(ANY_OBJECT)),
  }),
  WebhookEventTypePage: describePage('All the event types.', 'WebhookEventType'),

  WebhookFormat: describeObject('A request format.', FORMAT_PROPERTIES),
  WebhookFormatPage: describePage('All the formats.', 'WebhookFormat'),

  WebhookAuditEntry: describeObject('One change made over HTTP.', {
    id: UUID,
    at: TIME,
    tenantId: describe('null for a change across all tenants.', makeNullable(IDENTIFIER)),
    actor: makeNullable(STRING),
    role: describeEnum(['viewer', 'manager', 'operator']),
    via: describeEnum(['api', 'portal']),
    action: describeEnum(AUDIT_ACTIONS),
    registrationId: makeNullable(IDENTIFIER),
    deliveryId: makeNullable(UUID),
    fields: describe('The names of the fields that were set, or that the filter had.', describeArray(STRING)),
    count: describe(
      'The number of deliveries or dead letters that a bulk change affected.',
      makeNullable(INTEGER),
    ),
  }),
  WebhookAuditEntryPage: describePage('A page of changes, newest first.', 'WebhookAuditEntry'),

  WebhookPortalLink: describeObject('A link that opens the portal.', { url: STRING, expiresAt: TIME }),
};
