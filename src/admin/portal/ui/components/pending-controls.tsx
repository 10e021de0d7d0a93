import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { mutate } from '../api/client.js';
import { useAction } from '../api/hooks.js';
import { showToast } from '../state/notifications.js';
import { formatCount, formatDeliveryCount } from '../utils/format.js';
import { Button } from './button.js';
import { ConfirmDialog } from './dialog.js';

/** Selects one pending delivery, or all of an endpoint's. */
type PendingFilter = { deliveryId: string } | { registrationId: string };

export function RetryNowButton({ filter }: { filter: PendingFilter }): VNode {
  const { run, busy } = useAction();

  // An error is shown as a toast, because the refetch that follows it can remove this button.
  async function retryDeliveries(): Promise<void> {
    try {
      const { count } = await mutate<{ count: number }>('POST', '/deliveries/retry', filter);
      if (count === 0) showToast('No retry is scheduled, so nothing was changed.', 'problem');
      else showToast(`${formatCount(count, 'retry is', 'retries are')} due now`);
    } catch (error) {
      showToast((error as Error).message, 'problem');
    }
  }

  return (
    <Button icon="replay" busy={busy} onClick={() => run(retryDeliveries)}>
      Retry now
    </Button>
  );
}

export function CancelPendingButton({ filter }: { filter: PendingFilter }): VNode {
  const [isConfirming, setIsConfirming] = useState(false);
  const isSingle = 'deliveryId' in filter;

  async function cancelDeliveries(): Promise<void> {
    const { count } = await mutate<{ count: number }>('POST', '/deliveries/cancel', filter);
    if (count === 0) showToast('Nothing was left to cancel.', 'problem');
    else showToast(`${formatDeliveryCount(count)} cancelled`);
  }

  return (
    <>
      <Button kind="caution" onClick={() => setIsConfirming(true)}>
        {isSingle ? 'Cancel delivery' : 'Cancel all pending'}
      </Button>
      {isConfirming && (
        <ConfirmDialog
          title={isSingle ? 'Cancel this delivery?' : 'Cancel every pending delivery to this endpoint?'}
          confirmLabel={isSingle ? 'Cancel it' : 'Cancel them'}
          cancelLabel={isSingle ? 'Keep it' : 'Keep them'}
          danger
          onConfirm={cancelDeliveries}
          onClose={() => setIsConfirming(false)}
        >
          <p class="muted">
            No further attempt is made, and the history is kept. A request that is already in progress may
            still arrive.
          </p>
        </ConfirmDialog>
      )}
    </>
  );
}
