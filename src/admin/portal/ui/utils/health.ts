import type { Endpoint, EndpointHealth } from '../api/types.js';

export type Tone = 'good' | 'warn' | 'bad' | 'info' | 'neutral';

export interface HealthBadge {
  label: string;
  tone: Tone;
}

export const HEALTH_BADGES: Record<EndpointHealth['health'], HealthBadge> = {
  failing: { label: 'Failing', tone: 'bad' },
  paused: { label: 'Paused', tone: 'info' },
  degraded: { label: 'Degraded', tone: 'warn' },
  healthy: { label: 'Healthy', tone: 'good' },
  idle: { label: 'No traffic', tone: 'neutral' },
};

/** Labels the server's `health`, which is `undefined` for an endpoint that was added after it was fetched. */
export function getHealthBadge(endpoint: Endpoint, health: EndpointHealth | undefined): HealthBadge {
  if (!endpoint.active) return { label: 'Removed', tone: 'neutral' };
  if (endpoint.paused && endpoint.pauseReason !== 'manual') return { label: 'Auto-paused', tone: 'bad' };
  return HEALTH_BADGES[health?.health ?? 'idle'];
}
