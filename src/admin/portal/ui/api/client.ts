import { signal } from '@preact/signals';
import { link, portalPath } from '../state/link.js';
import { appendQuery } from '../state/route.js';
import { parseJson } from '../utils/json.js';
import { ApiError, createNoResponseError, createResponseError } from './errors.js';
import type { Page } from './types.js';

export const REQUEST_TIMEOUT_MS = 20_000;
const MAX_PAGE_SIZE = 250;

/** Incremented after each mutation. Every mounted query refetches when it changes. */
export const revision = signal(0);

/** When the latest mutation ended, in Unix milliseconds. */
export const lastMutationAt = signal(0);

let operatorTenantId: string | undefined;

/** Scopes every later request to `tenantId`. An operator's token belongs to no tenant. */
export function setOperatorTenant(tenantId: string | undefined): void {
  operatorTenantId = tenantId;
}

export async function request<Result>(
  method: string,
  path: string,
  body?: object,
  timeoutMs = REQUEST_TIMEOUT_MS,
): Promise<Result> {
  const currentLink = link.value;
  if (currentLink.state !== 'open') throw new ApiError('This link has expired.', 401);
  const init: RequestInit = {
    method,
    headers: {
      Authorization: `Bearer ${currentLink.token}`,
      ...(body && { 'Content-Type': 'application/json' }),
    },
    body: body && JSON.stringify(body),
    cache: 'no-store',
  };
  const url = new URL(`${location.origin}${portalPath}/api${path}`);
  if (operatorTenantId) url.searchParams.set('tenantId', operatorTenantId);
  const { status, text } = await fetchText(url.href, init, timeoutMs);
  // The caller must not resume while the page reloads: it could navigate, which would cancel the reload.
  if (link.value.state === 'replaced') return new Promise(() => {});
  if (status === 401) link.value = { state: 'expired' };
  if (status === 204) return undefined as Result;
  const responseBody = parseJson(text);
  if (status < 300 && responseBody !== undefined) return responseBody as Result;
  throw createResponseError(status, responseBody);
}

export function get<Result>(path: string): Promise<Result> {
  return request('GET', path);
}

/** Fetches every page of the list at `path`, and returns all items. */
export async function getAll<Item>(path: string): Promise<Item[]> {
  const items: Item[] = [];
  let cursor: string | undefined;
  do {
    const page: Page<Item> = await get(appendQuery(path, { cursor, limit: MAX_PAGE_SIZE }));
    items.push(...page.items);
    cursor = page.nextCursor ?? undefined;
  } while (cursor);
  return items;
}

/** Sends a change. The error for a lost response tells the user to try again, so the request must be idempotent. */
export async function mutate<Result>(
  method: 'POST' | 'PATCH' | 'DELETE',
  path: string,
  body: object = {},
  timeoutMs?: number,
): Promise<Result> {
  try {
    return await request(method, path, method === 'DELETE' ? undefined : body, timeoutMs);
  } finally {
    // Also refetch after an error, which often means that another user has changed the resource.
    lastMutationAt.value = Date.now();
    revision.value++;
  }
}

/** Times out if no data arrives for `timeoutMs`, so a large response on a slow connection can take longer. */
async function fetchText(
  url: string,
  init: RequestInit,
  timeoutMs: number,
): Promise<{ status: number; text: string }> {
  const abortController = new AbortController();
  let timer: ReturnType<typeof setTimeout> | undefined;
  function restartTimer(): void {
    clearTimeout(timer);
    timer = setTimeout(() => abortController.abort(), timeoutMs);
  }
  try {
    restartTimer();
    const { status, body } = await fetch(url, { ...init, signal: abortController.signal });
    const progressStream = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        restartTimer();
        controller.enqueue(chunk);
      },
    });
    return { status, text: await new Response(body?.pipeThrough(progressStream)).text() };
  } catch {
    throw createNoResponseError(init.method !== 'GET', abortController.signal.aborted);
  } finally {
    clearTimeout(timer);
  }
}
