// An operator's document shows the console or one tenant. Opening a tenant loads a new document, which discards the
// previous tenant's data, dialogs and pending requests.
import { portalPath } from './link.js';

/** The tenant that the page's URL selects. Only an operator's link uses it. */
export const selectedTenantId: string | undefined =
  new URLSearchParams(location.search).get('tenant') || undefined;

/** `hash` is one of `hrefs`. */
export function getTenantHref(tenantId: string, hash: string): string {
  return `${portalPath}?${new URLSearchParams({ tenant: tenantId }).toString()}${hash}`;
}

/** Returns the address of a console view, for a link inside a tenant's portal. */
export function getConsoleHref(hash: string): string {
  return portalPath + hash;
}
