import { signal } from '@preact/signals';
import type { ComponentChildren, VNode } from 'preact';
import type { Delivery } from '../api/types.js';
import { getEndpointName } from '../utils/endpoint-name.js';
import { formatDateTime, formatRelative } from '../utils/format.js';
import type { Tone } from '../utils/health.js';
import { hrefs } from '../state/route.js';
import { useTenant } from '../state/tenant.js';

export const STATES = {
  pending: { label: 'Pending', tone: 'info' },
  succeeded: { label: 'Delivered', tone: 'good' },
  dead: { label: 'Dead letter', tone: 'bad' },
  cancelled: { label: 'Cancelled', tone: 'neutral' },
} as const;

const WAIT_BADGES = {
  retry: { label: 'Retrying', tone: 'warn' },
  pause: { label: 'Held', tone: 'info' },
  rate_limit: { label: 'Rate-limited', tone: 'info' },
  deliver_at: { label: 'Scheduled', tone: 'info' },
  earlier_delivery: { label: 'Blocked', tone: 'info' },
} as const;

const CLOCK_TICK_MS = 5000;

// Re-renders relative times, such as "2 minutes ago", on views that do not poll.
const lastTick = signal(0);
setInterval(() => (lastTick.value = Date.now()), CLOCK_TICK_MS);

export function Badge({ label, tone }: { label: ComponentChildren; tone: Tone }): VNode {
  return <span class={`badge ${tone}`}>{label}</span>;
}

export function StateBadge({ delivery }: { delivery: Delivery }): VNode {
  return <Badge {...(delivery.waitingFor ? WAIT_BADGES[delivery.waitingFor] : STATES[delivery.state])} />;
}

export function Time({ at, exact }: { at: string; exact?: boolean }): VNode {
  const relative = formatRelative(at, Math.max(lastTick.value, Date.now()));
  const [text, tooltip] = exact ? [formatDateTime(at), relative] : [relative, formatDateTime(at)];
  return (
    <time dateTime={at} title={tooltip}>
      {text}
    </time>
  );
}

/** The exact time with its zone, and the relative time below it. */
export function TimeCell({ at }: { at: string }): VNode {
  return (
    <>
      <Time at={at} exact />
      <span class="hint subline">
        <Time at={at} />
      </span>
    </>
  );
}

function useEndpointName(id: string): string {
  const endpoint = useTenant().endpoints.get(id);
  return endpoint ? getEndpointName(endpoint) : id;
}

export function EndpointName({ id }: { id: string }): VNode {
  return <span class="clip">{useEndpointName(id)}</span>;
}

export function EndpointLink({ id }: { id: string }): VNode {
  return <a href={hrefs.endpoint(id)}>{useEndpointName(id)}</a>;
}
