import { showToast } from '../state/notifications.js';
import { mutate } from './client.js';
import type { ApiError } from './errors.js';

/** The `ifFinishedAt` of each replay whose response was lost, by delivery id. A retry must send the same value. */
const unconfirmedReplays = new Map<string, string>();

/**
 * Replays the delivery, unless it has been replayed since it finished at `finishedAt`. Every outcome is shown as a
 * toast, because a refetch can remove the row whose button was pressed.
 */
export async function replayDelivery(deliveryId: string, finishedAt: string): Promise<void> {
  const retriedFinishedAt = unconfirmedReplays.get(deliveryId);
  const ifFinishedAt = retriedFinishedAt ?? finishedAt;
  unconfirmedReplays.delete(deliveryId);
  try {
    await mutate('POST', `/dead-letters/${encodeURIComponent(deliveryId)}/replay`, { ifFinishedAt });
    showToast('Queued to be sent again');
  } catch (thrown) {
    const error = thrown as ApiError;
    if (error.isOutcomeUnknown) unconfirmedReplays.set(deliveryId, ifFinishedAt);
    if (error.status !== 409) showToast(error.message, 'problem');
    else if (retriedFinishedAt) showToast('It has already been replayed. Nothing more was sent.');
    else showToast('It has already been replayed, or its endpoint was removed. Nothing was sent.', 'problem');
  }
}
