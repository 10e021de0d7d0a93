import { PortalLinkOptionsDto } from '../../model/access/portal-link-options.js';
import { ReplayOptionsDto } from '../../model/delivery/replay.js';
import { RetryPolicyDto } from '../../model/delivery/retry-policy.js';
import { buildDtoSchema, buildFieldSchemas, Field } from '../../model/field.decorator.js';
import type { DeliveryFilter } from '../../model/query/delivery-filter.js';
import type { DeadLetterFilter } from '../../model/query/filters.js';
import { RegistrationUpdateDto, RegistrationDto } from '../../model/registration/registration.dto.js';
import { RotationDto } from '../../model/registration/secret-rotation.js';
import { IsKeyword, IsOptionalNonNull, isRecord, ValidateWith } from '../../model/validation.js';
import {
  MAX_HTTP_ATTEMPTS,
  MIN_HTTP_RETRY_DELAY_MS,
  MIN_HTTP_SECRET_LENGTH,
  RETRY_DELAY_FIELDS,
} from './http-limits.js';

// The subclasses add only what differs over HTTP: the limits that `assertHttpLimits` enforces.
const HttpSecret = (): PropertyDecorator => Field({ schema: { minLength: MIN_HTTP_SECRET_LENGTH } });

function HttpRetryPolicy(): PropertyDecorator {
  const properties = buildFieldSchemas(RetryPolicyDto);
  properties.maxAttempts = { ...properties.maxAttempts, maximum: MAX_HTTP_ATTEMPTS };
  for (const name of RETRY_DELAY_FIELDS)
    properties[name] = { ...properties[name], minimum: MIN_HTTP_RETRY_DELAY_MS };
  return Field({ schema: { ...buildDtoSchema(RetryPolicyDto), properties } });
}

export class CreateRegistrationDto extends RegistrationDto {
  @Field({ description: 'Required, unless mode is pull.' }) declare url?: string;
  @HttpSecret() declare secret?: string;
  @HttpRetryPolicy() declare retryPolicy?: RetryPolicyDto | null;
}

export class UpdateRegistrationDto extends RegistrationUpdateDto {
  @HttpSecret() declare secret?: string;
  @HttpRetryPolicy() declare retryPolicy?: RetryPolicyDto | null;
}

export class RotateSecretDto extends RotationDto {
  @HttpSecret() declare secret?: string;
}

export class BulkReplayDto extends ReplayOptionsDto {
  @IsOptionalNonNull()
  @ValidateWith(isRecord, 'must be an object, like { "reason": "exhausted" }', {
    $ref: '#/components/schemas/WebhookDeadLetterFilter',
  })
  filter?: DeadLetterFilter;
}

export class CreatePortalLinkDto extends PortalLinkOptionsDto {
  @IsOptionalNonNull()
  @IsKeyword(['viewer', 'manager'])
  @Field({ description: "Default: the caller's own role. It cannot be higher than that." })
  role?: 'viewer' | 'manager';
}

export class DeliveryControlDto {
  @IsOptionalNonNull()
  @ValidateWith(isRecord, 'must be an object, like { "registrationId": "billing" }', {
    $ref: '#/components/schemas/WebhookDeliveryFilter',
  })
  @Field({ isRequired: true })
  filter?: DeliveryFilter;
}
