import { signal } from '@preact/signals';

export type Params = Record<string, string | number | boolean | undefined>;

export interface Route {
  section: string;
  params: Record<string, string | undefined>;
  /** The URL fragment of the previous view, including its filters and cursor. */
  previousHash?: string | undefined;
}

/** The current route. It is stored in the URL fragment, so the server serves one page at any mount path. */
export const route = signal<Route>({ section: '', params: {} });

export function updateRoute(oldUrl?: string): void {
  const [, section = '', query] = /^#\/?([^?]*)(.*)$/.exec(location.hash) ?? [];
  route.value = {
    section,
    params: Object.fromEntries(new URLSearchParams(query)),
    previousHash: oldUrl && new URL(oldUrl).hash,
  };
}

/** Appends `params` to `path` as a query string, omitting undefined and empty values. */
export function appendQuery(path: string, params: Params = {}): string {
  const entries = Object.entries(params).filter(([, value]) => value !== undefined && value !== '');
  const query = new URLSearchParams(entries.map(([name, value]) => [name, String(value)])).toString();
  return query ? `${path}?${query}` : path;
}

export const hrefs = {
  overview: '#/',
  newEndpoint: '#/new-endpoint',
  eventTypes: '#/event-types',
  eventLog: (search?: Params): string => appendQuery('#/event-log', search),
  event: (id: string): string => appendQuery('#/event', { id }),
  endpoint: (id: string): string => appendQuery('#/endpoint', { id }),
  editEndpoint: (id: string): string => appendQuery('#/edit-endpoint', { id }),
  deliveries: (search?: Params): string => appendQuery('#/deliveries', search),
  delivery: (id: string): string => appendQuery('#/delivery', { id }),
  deadLetters: (registrationId?: string): string => appendQuery('#/dead-letters', { registrationId }),
  deadLetterGroup: (group: Params): string => appendQuery('#/dead-letter-group', group),
  consoleEndpoints: (params: Params): string => appendQuery('#/', params),
  consoleSearch: (query?: string): string => appendQuery('#/search', { query }),
  auditLog: (params?: Params): string => appendQuery('#/audit-log', params),
};

/** Returns the previous view's address, with its filters and cursor, if that view is the list at `listHref`. */
export function getListHref(listHref: string): string {
  const { previousHash } = route.value;
  return previousHash?.startsWith(listHref) ? previousHash : listHref;
}

export function navigate(href: string): void {
  location.hash = href;
}
