import { applyDecorators, SetMetadata, type Type } from '@nestjs/common';
import { AcknowledgeDto, ReceiveDto } from '../../model/delivery/pull.js';
import { buildDtoSchema, buildFieldSchemas, type JsonSchema } from '../../model/field.decorator.js';
import { BackfillOptionsDto } from '../../model/query/backfill-options.js';
import { DeadLetterFilterDto, DeliveryFilterDto } from '../../model/query/filters.js';
import { ReplayConditionDto } from '../../model/query/filters.js';
import { FilterTestDto } from '../../services/filter-test.service.js';
import type { RouteDtos } from '../decorators/parameter.decorators.js';
import {
  BulkReplayDto,
  CreatePortalLinkDto,
  CreateRegistrationDto,
  DeliveryControlDto,
  RotateSecretDto,
  UpdateRegistrationDto,
} from '../dto/request-bodies.dto.js';
import {
  createReference,
  RESPONSE_SCHEMAS,
  type Properties,
  type ResponseSchemaName,
} from './response-schemas.js';

// The metadata keys of @nestjs/swagger's decorators. Writing them directly makes that package optional.
const OPERATION = 'swagger/apiOperation';
const PARAMETERS = 'swagger/apiParameters';
const RESPONSES = 'swagger/apiResponse';
const TAGS = 'swagger/apiUseTags';
const EXTRA_MODELS = 'swagger/apiExtraModels';
const SCHEMA = 'swagger/apiSchema';
const EXCLUDED = 'swagger/apiExcludeController';

const ERRORS = {
  400: 'invalid_input: the message names the field and how to correct it.',
  401: 'unauthorized: the request has no principal, or no valid token.',
  403: 'forbidden: the role is too low. tenant_mismatch: the request names another tenant.',
  404: 'not_found: this tenant has no such id.',
  409: 'conflict: the current state does not allow it.',
  413: 'payload_too_large: the body is over the limit.',
  415: 'unsupported_media_type: the request is not application/json.',
  422: 'egress_refused: the URL is not a public HTTPS URL.',
  503: 'store_unavailable or overloaded: try again shortly.',
} as const;

/** The component name and description of each request body. */
const REQUEST_COMPONENTS = new Map<Type<object>, [name: string, description: string]>([
  [
    CreateRegistrationDto,
    ['WebhookRegistrationInput', 'A new endpoint. An id and a secret are generated if they are omitted.'],
  ],
  [
    UpdateRegistrationDto,
    ['WebhookRegistrationChanges', 'The fields to change. null resets a field to its default.'],
  ],
  [FilterTestDto, ['WebhookFilterTestInput', 'A filter, and a sample event to match against it.']],
  [RotateSecretDto, ['WebhookRotation', 'The options of the rotation.']],
  [DeadLetterFilterDto, ['WebhookDeadLetterFilter', 'Selects dead letters.']],
  [DeliveryFilterDto, ['WebhookDeliveryFilter', 'Selects pending deliveries. It needs at least one field.']],
  [DeliveryControlDto, ['WebhookDeliveryControl', 'Selects the deliveries to change.']],
  [BackfillOptionsDto, ['WebhookBackfill', 'Selects the stored events to send.']],
  [BulkReplayDto, ['WebhookBulkReplay', 'Selects the dead letters to replay.']],
  [ReplayConditionDto, ['WebhookReplayCondition', 'The precondition of the replay.']],
  [ReceiveDto, ['WebhookReceiveOptions', 'How many deliveries to lease, and for how long.']],
  [AcknowledgeDto, ['WebhookAcknowledgement', 'The deliveries that the consumer has processed.']],
  [CreatePortalLinkDto, ['WebhookPortalLinkInput', 'The access that the link grants.']],
]);

export interface OperationOptions {
  readonly summary: string;
  /** Whether an operator may request all tenants. */
  readonly allTenants?: true;
  /** Whether a pull token authenticates the request and selects its tenant. */
  readonly usesPullToken?: true;
  readonly response?: ResponseSchemaName;
  /** The error statuses of this route, in addition to those that every route can return. */
  readonly errors?: readonly (404 | 409 | 422)[];
}

const TENANT_ID = { type: 'string', description: 'The tenant that an operator acts for.' };
const PULL_TOKEN_DESCRIPTION = "Send the endpoint's token in the header `Authorization: Bearer <pullToken>`.";
const ALL_TENANTS = { type: 'boolean', description: 'Lets an operator act for every tenant.' };

export function SwaggerOperation(
  operation: OperationOptions & RouteDtos & { method: string; status: number },
): MethodDecorator {
  const {
    summary,
    allTenants,
    usesPullToken,
    query = [],
    body,
    method,
    status,
    response,
    errors = [],
  } = operation;
  const parameters: Properties = {
    ...(Object.assign({}, ...query.map(buildFieldSchemas)) as Properties),
    ...(!usesPullToken && { tenantId: TENANT_ID }),
    ...(allTenants && { allTenants: ALL_TENANTS }),
  };
  // A generated client sends Content-Type only with a body, and every POST and PATCH needs that header.
  const required = method === 'POST' || method === 'PATCH';
  const schema: JsonSchema = body
    ? createReference(REQUEST_COMPONENTS.get(body)![0])
    : { type: 'object', additionalProperties: false };
  const requestBody = (required || body) && { required, content: { 'application/json': { schema } } };
  const errorStatuses = [
    400,
    401,
    403,
    ...errors,
    ...(requestBody ? ([413, 415] as const) : []),
    503,
  ] as const;
  return applyDecorators(
    SetMetadata(OPERATION, {
      summary,
      ...(usesPullToken && { description: PULL_TOKEN_DESCRIPTION }),
      ...(requestBody && { requestBody }),
    }),
    SetMetadata(
      PARAMETERS,
      Object.entries(parameters).map(([name, { description, ...schema }]) => ({
        name,
        in: 'query',
        required: false,
        description,
        schema,
      })),
    ),
    SetMetadata(RESPONSES, {
      [status]: response
        ? { description: RESPONSE_SCHEMAS[response].description, schema: createReference(response) }
        : { description: 'Done.' },
      ...Object.fromEntries(
        errorStatuses.map((code) => [
          code,
          { description: ERRORS[code], schema: createReference('WebhookError') },
        ]),
      ),
    }),
  );
}

/** Swagger creates a named component only from a class, so each schema is attached to an empty class. */
const MODELS = [
  ...Object.entries(RESPONSE_SCHEMAS),
  ...Array.from(
    REQUEST_COMPONENTS,
    ([dtoClass, [name, description]]) => [name, { description, ...buildDtoSchema(dtoClass) }] as const,
  ),
].map(([name, schema]) => {
  class Model {}
  SetMetadata(SCHEMA, [{ name, ...schema }])(Model);
  return Model;
});

export function IncludeInSwagger(path: string): ClassDecorator {
  const pathParameter = { name: 'tenantId', in: 'path', required: true, schema: { type: 'string' } };
  return applyDecorators(
    SetMetadata(TAGS, ['Webhooks']),
    SetMetadata(EXTRA_MODELS, MODELS),
    SetMetadata(PARAMETERS, path.includes(':tenantId') ? [pathParameter] : []),
  );
}

export function ExcludeFromSwagger(): ClassDecorator {
  return SetMetadata(EXCLUDED, [true]);
}
