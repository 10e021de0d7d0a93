import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { mutate } from '../../api/client.js';
import type { DeadLetterGroup } from '../../api/types.js';
import { Button } from '../../components/button.js';
import { ConfirmDialog } from '../../components/dialog.js';
import { showToast } from '../../state/notifications.js';
import { buildGroupFilter } from '../../api/replays.js';
import { appendQuery } from '../../state/route.js';
import { useTenant } from '../../state/tenant.js';
import { formatCount } from '../../utils/format.js';

/** Deletes a group of a removed endpoint, whose dead letters cannot be replayed. */
export function DismissGroupButton({ group }: { group: DeadLetterGroup }): VNode | null {
  const { canManage, endpoints } = useTenant();
  const [isConfirming, setIsConfirming] = useState(false);
  if (!canManage || endpoints.get(group.registrationId)?.active !== false) return null;

  async function dismissGroup(): Promise<void> {
    await mutate('DELETE', appendQuery('/dead-letters', buildGroupFilter(group)));
    showToast('Dead letters dismissed');
  }

  return (
    <>
      <Button onClick={() => setIsConfirming(true)}>Dismiss</Button>
      {isConfirming && (
        <ConfirmDialog
          title="Dismiss these dead letters?"
          confirmLabel={`Dismiss ${formatCount(group.count, 'dead letter')}`}
          danger
          onConfirm={dismissGroup}
          onClose={() => setIsConfirming(false)}
        >
          <p class="muted">This deletes them and their attempts. It cannot be undone.</p>
        </ConfirmDialog>
      )}
    </>
  );
}
