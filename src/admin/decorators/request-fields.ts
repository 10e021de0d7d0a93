import type { TenantScope } from '../../model/access/tenant.js';
import { createProgrammingError, createInvalidInputError, quoteText } from '../../model/errors.js';
import { isRecord } from '../../model/validation.js';
import { assertTenantMatches } from '../../tenancy/access-rules.js';
import { hasBody, type HttpRequest } from '../../tenancy/http-request.js';

/** The unvalidated fields of a query string or a JSON body. */
export type Fields = Record<string, unknown>;

/** Returns the query parameters without `tenantId` and `allTenants`, which the guard has checked. */
export function getQueryFields(request: HttpRequest): Fields {
  const { tenantId: _tenantId, allTenants: _allTenants, ...fields } = request.query as Fields;
  return fields;
}

/** Returns the body's fields without `tenantId`, which the guard has checked. */
export function getBodyFields(request: HttpRequest): Fields {
  if (!hasBody(request) && request.body === undefined) return {};
  // Treating an unparsed body as empty would make a filter match everything.
  if (request.body === undefined || Buffer.isBuffer(request.body)) {
    throw createProgrammingError(
      "The request body was not parsed as JSON. Enable the application's JSON parser on the paths of WebhookAdminModule.",
    );
  }
  if (!isRecord(request.body)) throw createInvalidInputError('The body must be a JSON object.');
  const { tenantId: _tenantId, ...fields } = request.body;
  return fields;
}

/** Returns a request's filter, whose fields may be nested under `filter` or be at the top level of the body. */
export function mergeFilterFields(
  scope: TenantScope,
  nestedFilter: object | undefined,
  topLevelFields: Fields,
): Fields {
  const { tenantId, ...filter } = mergeFields({ ...nestedFilter }, topLevelFields);
  assertTenantMatches(scope, tenantId);
  return filter;
}

/** Merges fields from several objects, and throws if a name occurs twice. */
function mergeFields(...parts: Fields[]): Fields {
  const entries = parts.flatMap((part) => Object.entries(part));
  const names = new Set<string>();
  for (const [name] of entries) {
    if (names.has(name)) throw createInvalidInputError(`${quoteText(name)} is given twice. Keep one.`);
    names.add(name);
  }
  return Object.fromEntries(entries);
}
