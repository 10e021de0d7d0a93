import { appendQuery, type Params } from '../state/route.js';
import { get } from './client.js';
import type { ApiError } from './errors.js';
import type { Delivery, Page, StoredEvent } from './types.js';

const UUID = /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/i;
const ID_FIELDS = ['jobId', 'eventId', 'registrationId'];

type SearchParams = Params & { anyId?: string | undefined };

/** Lists the deliveries that match `filter` and have `anyId` as any of their ids. A delivery's own id overrides `filter`. */
export async function findDeliveries({ anyId: id, ...filter }: SearchParams): Promise<Page<Delivery>> {
  const list = (params: Params): Promise<Page<Delivery>> => get(appendQuery('/deliveries', params));
  if (!id) return list(filter);
  const fields = ID_FIELDS.filter((field) => !filter[field] || filter[field] === id);
  const [delivery, ...pages] = await Promise.all([
    findDelivery(id),
    ...fields.map((field) => list({ ...filter, [field]: id })),
  ]);
  return delivery ? { items: [delivery], nextCursor: null } : mergePages(pages);
}

/** Lists the events that match `filter` and have `anyId` as their job id or, if there are none, as their own id. */
export async function findEvents({ anyId, ...filter }: SearchParams): Promise<Page<StoredEvent>> {
  const page = await get<Page<StoredEvent>>(appendQuery('/events', { ...filter, jobId: anyId }));
  return page.items.length > 0 || !anyId ? page : get(appendQuery('/events', { ...filter, eventId: anyId }));
}

async function findDelivery(id: string): Promise<Delivery | undefined> {
  if (!UUID.test(id)) return undefined;
  return get<Delivery>(`/views/deliveries/${id.toLowerCase()}`).catch((error: ApiError) => {
    if (error.status !== 404) throw error;
    return undefined;
  });
}

/**
 * Merges pages that are ordered by descending delivery id. The result ends where the first incomplete list ends, so
 * that list's cursor continues all of them.
 */
function mergePages(pages: Page<Delivery>[]): Page<Delivery> {
  const compareNewestFirst = (a: Delivery, b: Delivery): number => (a.deliveryId < b.deliveryId ? 1 : -1);
  const [limitingPage] = pages
    .filter(({ nextCursor }) => nextCursor)
    .sort((a, b) => compareNewestFirst(a.items.at(-1)!, b.items.at(-1)!));
  const lowestId = limitingPage?.items.at(-1)!.deliveryId ?? '';
  const itemsById = new Map(
    pages.flatMap(({ items }) => items.map((item) => [item.deliveryId, item] as const)),
  );
  return {
    items: [...itemsById.values()]
      .filter(({ deliveryId }) => deliveryId >= lowestId)
      .sort(compareNewestFirst),
    nextCursor: limitingPage?.nextCursor ?? null,
  };
}
