import { Field } from '../field.decorator.js';
import { trimSpaces } from '../identifier.js';
import { coerceInteger, IsDuration, IsIdentifier, IsOptionalNonNull } from '../validation.js';

const HOUR_MS = 3_600_000;

export class PortalLinkOptionsDto {
  /** How long the link is valid. Default: 1 hour. Maximum: 7 days. */
  @IsDuration(1, 7 * 24 * HOUR_MS)
  @Field({ transform: coerceInteger, description: 'How long the link is valid. Default: 1 hour.' })
  ttlMs?: number | undefined = HOUR_MS;

  /** The portal shows it in place of the tenant's id. */
  @IsOptionalNonNull()
  @IsIdentifier()
  @Field({ transform: trimSpaces, description: "The portal shows it in place of the tenant's id." })
  tenantName?: string | undefined;
}

/** The options of `createLink`. */
export interface PortalLinkOptions extends PortalLinkOptionsDto {}

/** Selects the links that `revokeLinks` ends. */
export interface RevokeLinksOptions {
  /** Only the links that were created for this `actor`. Default: all links in the scope. */
  actor?: string | undefined;
}
