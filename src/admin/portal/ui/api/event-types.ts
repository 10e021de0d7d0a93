import { get } from './client.js';
import { useQuery, type Query } from './hooks.js';
import type { EventType, Page } from './types.js';

export function useEventTypes(): Query<EventType[]> {
  return useQuery('event-types', async () => (await get<Page<EventType>>('/event-types')).items);
}
