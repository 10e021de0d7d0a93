import type { VNode } from 'preact';
import type { Delivery } from '../../api/types.js';
import { Banner } from '../../components/states.js';
import { Time } from '../../components/values.js';
import { hrefs } from '../../state/route.js';
import { useTenant } from '../../state/tenant.js';
import { describeCause } from '../../utils/causes.js';

/** Explains why the delivery has not succeeded, and what it waits for. */
export function DeliveryStatusBanner({ delivery }: { delivery: Delivery }): VNode | null {
  const { state, reason, waitingFor, nextAttemptAt, registrationId } = delivery;
  const mode = useTenant().endpoints.get(registrationId)?.mode;
  if (reason) {
    const { title, advice } = describeCause(reason, delivery.lastHttpStatus, delivery.lastError, mode);
    return (
      <Banner tone="bad" title={title}>
        {advice}
      </Banner>
    );
  }
  if (state === 'cancelled')
    return <Banner tone="neutral">It was cancelled, on request or because its endpoint was removed.</Banner>;
  if (state !== 'pending') return null;
  const dueTime = nextAttemptAt && (
    <>
      <Time at={nextAttemptAt} />, at <Time at={nextAttemptAt} exact />
    </>
  );
  switch (waitingFor) {
    case 'retry':
      return <Banner tone="warn">Next retry {dueTime ?? 'is due'}.</Banner>;
    case 'deliver_at':
      return <Banner tone="info">The sender scheduled it to be sent {dueTime ?? 'later'}.</Banner>;
    case 'pause':
      return <Banner tone="info">It is held because its endpoint is paused.</Banner>;
    case 'rate_limit':
      return <Banner tone="info">It is queued behind its endpoint’s rate limit.</Banner>;
    case 'earlier_delivery':
      return (
        <Banner tone="info">
          Its endpoint receives events in order, so it waits until an earlier delivery has ended.{' '}
          <a href={hrefs.deliveries({ registrationId, state: 'pending' })}>See pending deliveries</a>
        </Banner>
      );
    default:
      return <Banner tone="info">It is queued or being sent.</Banner>;
  }
}
