import { get } from './client.js';
import { useQuery, type Query } from './hooks.js';
import type { Format, Page } from './types.js';

export function useFormats(): Query<Format[]> {
  return useQuery('formats', async () => (await get<Page<Format>>('/formats')).items);
}
