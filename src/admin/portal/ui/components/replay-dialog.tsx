import type { ComponentChildren, VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { useQuery } from '../api/hooks.js';
import { previewReplay, startReplay } from '../api/replays.js';
import { showToast } from '../state/notifications.js';
import type { Params } from '../state/route.js';
import { useTenant } from '../state/tenant.js';
import { formatDeliveryCount } from '../utils/format.js';
import { generateId } from '../utils/random.js';
import { ConfirmDialog } from './dialog.js';
import { Banner, QueryResult } from './states.js';

interface ReplayDialogProps {
  title: string;
  verb: string;
  /** The route of the replay or backfill. */
  path: string;
  /** `undefined` while the user's input is invalid. */
  filter: Params | undefined;
  registrationId: string;
  /** Shown if nothing matches `filter`. */
  emptyText: string;
  onClose: () => void;
  children: ComponentChildren;
}

/** Previews the count of a replay or backfill, and starts it on confirmation. */
export function ReplayDialog(props: ReplayDialogProps): VNode {
  const { title, verb, path, filter, registrationId, emptyText, onClose, children } = props;
  const endpoint = useTenant().endpoints.get(registrationId);
  const filterKey = JSON.stringify(filter);
  const idempotencyKey = useMemo(generateId, [filterKey]);
  const query = useQuery(filterKey, async () => (filter ? previewReplay(path, filter) : 0));

  async function handleConfirm(): Promise<void> {
    const count = await startReplay(path, filter!, idempotencyKey);
    if (count === 0) showToast(emptyText, 'problem');
    else showToast(`${formatDeliveryCount(count)} queued`);
    scrollTo(0, 0);
  }

  return (
    <ConfirmDialog
      title={title}
      confirmLabel={query.data ? `${verb} ${formatDeliveryCount(query.data)}` : undefined}
      onConfirm={handleConfirm}
      onClose={onClose}
    >
      {children}
      {filter && (
        <QueryResult query={query}>
          {(count) => (
            <p role="status">
              {count === 0 ? (
                emptyText
              ) : (
                <>
                  <b>{formatDeliveryCount(count)}</b> will be sent to <code>{endpoint?.url}</code>
                </>
              )}
            </p>
          )}
        </QueryResult>
      )}
      {endpoint?.paused && (
        <Banner tone="info">The endpoint is paused, so they will wait until it resumes.</Banner>
      )}
    </ConfirmDialog>
  );
}
