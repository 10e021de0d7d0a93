import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Endpoint, EndpointHealth, Stats } from '../api/types.js';

/** The tenant data that all views share. */
export interface Tenant {
  canManage: boolean;
  /** Keyed by endpoint id. Includes removed endpoints. */
  endpoints: ReadonlyMap<string, Endpoint>;
  /** Keyed by endpoint id. */
  stats: ReadonlyMap<string, Stats>;
  /** Keyed by endpoint id, worst first. */
  health: ReadonlyMap<string, EndpointHealth>;
}

export const TenantContext = createContext<Tenant | undefined>(undefined);

export function useTenant(): Tenant {
  return useContext(TenantContext)!;
}

/** Returns the statistics of the endpoints that have not been removed. */
export function listActiveStats({ endpoints, stats }: Pick<Tenant, 'endpoints' | 'stats'>): Stats[] {
  return [...stats.values()].filter(({ registrationId }) => endpoints.get(registrationId)?.active !== false);
}
