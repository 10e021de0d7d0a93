// A document serves one link. Opening another link reloads the page, which discards all state and pending requests.
import { signal } from '@preact/signals';

/** The URL path of the portal page, without a trailing slash. */
export const portalPath: string = location.pathname.replace(/\/+$/, '');

// sessionStorage survives a reload and is separate for each tab, so two tabs can hold different links.
const STORAGE_KEY_PREFIX = 'webhook-portal-token:';
const STORAGE_KEY = STORAGE_KEY_PREFIX + portalPath.toLowerCase();

/** The state is `replaced` from when another link is opened until the reload. The page renders nothing in that state. */
export type Link = { state: 'missing' | 'expired' | 'replaced' } | { state: 'open'; token: string };

const documentToken = readFragmentToken() ?? readStoredToken() ?? '';

/** A 32-bit checksum of `documentToken`. It marks this link's history entries, and does not reveal the token. */
const linkId = new TextEncoder().encode(documentToken).reduce((sum, byte) => (sum * 31 + byte) | 0, 0);

export const link = signal<Link>(createLink(documentToken));

/**
 * Reloads the page if the tab has another link than this document. Otherwise marks the current history entry with
 * `linkId`, and resets it to the overview if it contains a token or was created with another link.
 */
export function synchronizeLink(): void {
  const fragmentToken = readFragmentToken();
  if (fragmentToken !== undefined) storeToken(fragmentToken);
  const tabToken = fragmentToken ?? readStoredToken() ?? documentToken;
  if (tabToken !== documentToken || link.value.state === 'replaced') {
    link.value = { state: 'replaced' };
    // The token stays in the fragment, so the next document can read it even if storage is blocked.
    return location.reload();
  }
  const isForeignEntry = history.state !== null && history.state !== linkId;
  history.replaceState(linkId, '', isForeignEntry || fragmentToken !== undefined ? '#/' : null);
}

/** Opens a Ctrl+click or middle click with `window.open`, which copies sessionStorage. A tab that the browser opens has none. */
export function handleNewTabClick(event: MouseEvent): void {
  const anchor = (event.target as Element).closest('a');
  const isNewTabRequested = event.button === 1 || (event.button === 0 && (event.ctrlKey || event.metaKey));
  if (anchor && isNewTabRequested && open(anchor.href)) event.preventDefault();
}

function readFragmentToken(): string | undefined {
  return new URLSearchParams(location.hash.slice(1)).get('token')?.trim();
}

/** Returns an empty string if no token is stored, and `undefined` if storage is blocked. */
function readStoredToken(): string | undefined {
  return accessStorage((storage) => storage.getItem(STORAGE_KEY) ?? '');
}

/** Also deletes the tokens of other portal paths, because a path can contain a tenant id. */
function storeToken(token: string): void {
  accessStorage((storage) => {
    for (const key of Object.keys(storage)) if (key.startsWith(STORAGE_KEY_PREFIX)) storage.removeItem(key);
    storage.setItem(STORAGE_KEY, token);
  });
}

function createLink(token: string): Link {
  if (!token) return { state: 'missing' };
  // fetch throws on an invalid header value, such as a token that an email client truncated with "…".
  return /^[\x21-\x7e]+$/.test(token) ? { state: 'open', token } : { state: 'expired' };
}

/** Returns `undefined` if the browser blocks site data. The page then works until it is reloaded. */
export function accessStorage<Result>(callback: (storage: Storage) => Result): Result | undefined {
  try {
    return callback(sessionStorage);
  } catch {
    return undefined;
  }
}
