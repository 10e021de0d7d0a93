import { HEALTH_STATES, type HealthState } from '../delivery/endpoint-health.js';
import { IsKeyword, IsOptionalNonNull, parseDto } from '../validation.js';
import { isRegistrationKey } from './filters.js';
import { IsCursor, PageDto, type PageOptions } from './paging.js';

/** `sortTime` is `failingSince` for a failing endpoint, and otherwise 0. */
export type HealthPosition = [health: HealthState, sortTime: number, registrationKey: number];

function isHealthPosition(value: unknown): boolean {
  return (
    Array.isArray(value) &&
    HEALTH_STATES.includes(value[0] as HealthState) &&
    Number.isSafeInteger(value[1]) &&
    isRegistrationKey(value[2])
  );
}

export class EndpointHealthQueryDto extends PageDto<HealthPosition> {
  /** Default: every health. */
  @IsOptionalNonNull()
  @IsKeyword(HEALTH_STATES)
  health?: HealthState | undefined;

  @IsCursor(isHealthPosition)
  declare cursor?: HealthPosition | null | undefined;
}

/** Selects endpoints by their health. */
export interface EndpointHealthQuery extends PageOptions, Pick<EndpointHealthQueryDto, 'health'> {}

export function parseEndpointHealthQuery(query: unknown): EndpointHealthQueryDto {
  return parseDto(EndpointHealthQueryDto, query, 'The endpoint health query');
}
