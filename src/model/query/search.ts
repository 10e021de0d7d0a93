import { Field } from '../field.decorator.js';
import { IsIdentifier } from '../validation.js';

export const SEARCH_KINDS = ['delivery', 'event', 'job', 'tenant'] as const;
/** The number of matches of each kind that a search returns at most. */
export const MAX_MATCHES_PER_KIND = 20;

export class SearchQueryDto {
  @IsIdentifier()
  @Field({
    isRequired: true,
    transform: (value) => (typeof value === 'string' ? value.trim() : value),
    description: 'A delivery, event or job id, or the start of a tenant id.',
  })
  query!: string;
}

/** A tenant in which the search text is an id of this kind. */
export interface SearchMatch {
  kind: (typeof SEARCH_KINDS)[number];
  tenantId: string;
  /** The id as it is stored. */
  id: string;
}

export interface SearchResult {
  items: SearchMatch[];
  /** Whether a kind has more than `MAX_MATCHES_PER_KIND` matches. */
  isTruncated: boolean;
}
