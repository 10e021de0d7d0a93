// To add a field: extend `Draft`, `createDraft` and `parseDraft`, and render a `Field` whose `name` is the API's name
// for it. If the field holds a secret, also clear it in `removeSecrets`.
import type { RegistrationChanges } from '../../../../../model/registration/registration.dto.js';
import type { Endpoint } from '../../api/types.js';
import { config } from '../../state/config.js';
import { pickChangedFields, type DraftOptions } from '../../state/drafts.js';
import {
  InputError,
  normalizeUrl,
  parseDecimal,
  parseJsonObject,
  parseUrl,
  trimPasted,
} from '../../utils/input.js';
import {
  assertSecretsEntered,
  createCredentialDraft,
  parseCredentials,
  type CredentialDraft,
} from './credential-draft.js';
import { parseHeaderEdits, removeHeaderValues, type HeaderEdits } from './header-edits.js';

/** The form's raw input values. */
export interface Draft extends CredentialDraft {
  mode: Endpoint['mode'];
  url: string;
  description: string;
  allEvents: boolean;
  events: readonly string[];
  /** Additional event types or prefixes, separated by commas. */
  additionalEvents: string;
  usesFilter: boolean;
  filter: string;
  /** Empty for the application's default format. */
  format: string;
  headers: HeaderEdits;
  ordered: boolean;
  rateLimit: string;
  timeoutSeconds: string;
}

export interface DraftProps {
  draft: Draft;
  setDraft: (draft: Draft) => void;
}

export function createDraft(endpoint?: Endpoint): Draft {
  return {
    ...createCredentialDraft(endpoint),
    mode: endpoint?.mode ?? 'push',
    url: endpoint?.url ?? '',
    description: endpoint?.description ?? '',
    allEvents: !endpoint?.events.length,
    events: endpoint?.events ?? [],
    additionalEvents: '',
    usesFilter: Boolean(endpoint?.filter),
    filter: endpoint?.filter ? JSON.stringify(endpoint.filter, null, 2) : '',
    format: endpoint?.format ?? '',
    headers: { stored: [], added: [] },
    ordered: endpoint?.ordered ?? false,
    rateLimit: String(endpoint?.rateLimitPerSecond ?? ''),
    timeoutSeconds: endpoint?.timeoutMs ? String(endpoint.timeoutMs / 1000) : '',
  };
}

export const DRAFT_OPTIONS: DraftOptions<Draft> = {
  removeSecrets: (draft) => ({
    ...draft,
    url: removeUrlSecrets(draft.url),
    tokenUrl: removeUrlSecrets(draft.tokenUrl),
    clientSecret: '',
    privateKey: '',
    certificate: removePrivateKeys(draft.certificate),
    rootCertificates: removePrivateKeys(draft.rootCertificates),
    headers: removeHeaderValues(draft.headers),
  }),
  summarize: (draft) => ({
    URL: draft.url,
    Description: draft.description,
    Events: draft.allEvents ? 'All events' : listEventTypes(draft).join(', '),
    Filter: draft.usesFilter ? draft.filter : '',
    Format: draft.format,
    'Token endpoint': draft.tokenUrl,
    'Client ID': draft.clientId,
    Headers: draft.headers.added.map(({ name }) => name).join(', '),
    'Rate limit': draft.rateLimit,
    Timeout: draft.timeoutSeconds,
  }),
};

/** A URL's user name, password and query often hold credentials. */
function removeUrlSecrets(url: string): string {
  return normalizeUrl(url)
    .replace(/\/\/.*@/s, '//')
    .replace(/[?#].*/s, '');
}

/** One PEM file often holds both the certificate and its key. */
function removePrivateKeys(pem: string): string {
  return /PRIVATE\s+KEY/i.test(pem) ? '' : pem;
}

/** Parses the URL as it would be saved. Returns `undefined` if it is invalid. */
export function findDraftUrl(draft: Draft): URL | undefined {
  const url = normalizeUrl(draft.url);
  return URL.canParse(url) ? new URL(url) : undefined;
}

/**
 * Returns the fields of `draft`. With `baseDraft`, returns only the changed ones, so that saving does not overwrite
 * another user's concurrent changes.
 */
export function buildChanges(draft: Draft, baseDraft?: Draft, endpoint?: Endpoint): RegistrationChanges {
  const fields = parseDraft(draft);
  assertSecretsEntered(fields, endpoint);
  const changes = baseDraft ? pickChangedFields(parseDraft(baseDraft), fields) : fields;
  const { timeoutMs } = changes;
  if (typeof timeoutMs === 'number' && (timeoutMs < 1 || timeoutMs > config.maxTimeoutMs))
    throw new InputError(
      'timeoutMs',
      ` must be more than 0 and at most ${config.maxTimeoutMs / 1000} seconds.`,
    );
  return changes;
}

function parseDraft(draft: Draft): RegistrationChanges {
  const destination =
    draft.mode === 'pull'
      ? { mode: draft.mode }
      : { url: parseUrl('url', draft.url), ...parseCredentials(draft) };
  const events = draft.allEvents ? [] : listEventTypes(draft);
  // The server treats an empty list as all event types, which is the opposite of this selection.
  if (!draft.allEvents && events.length === 0)
    throw new InputError('events', 'Choose at least one event type, or choose all events.');
  const timeoutSeconds = parseDecimal('timeoutMs', draft.timeoutSeconds);
  return {
    ...destination,
    description: trimPasted(draft.description) || null,
    events,
    filter: draft.usesFilter ? parseJsonObject('filter', draft.filter) : null,
    format: draft.format || undefined,
    headerChanges: parseHeaderEdits(draft.headers),
    ordered: draft.ordered,
    rateLimitPerSecond: parseDecimal('rateLimitPerSecond', draft.rateLimit),
    timeoutMs: timeoutSeconds && Math.round(timeoutSeconds * 1000),
  };
}

function listEventTypes({ events, additionalEvents }: Draft): string[] {
  return [...events, ...additionalEvents.split(',').map((entry) => trimPasted(entry))].filter(Boolean);
}
