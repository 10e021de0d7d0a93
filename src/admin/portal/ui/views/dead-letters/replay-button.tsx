import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { buildGroupFilter } from '../../api/replays.js';
import type { DeadLetterGroup } from '../../api/types.js';
import { Button } from '../../components/button.js';
import { ReplayDialog } from '../../components/replay-dialog.js';
import { useTenant } from '../../state/tenant.js';

export function useCanReplay(registrationId: string): boolean {
  const { canManage, endpoints } = useTenant();
  return canManage && endpoints.get(registrationId)?.active === true;
}

export function ReplayGroupButton({ group }: { group: DeadLetterGroup }): VNode | null {
  // A snapshot of `group` at the click, because polling can return a larger group while the user confirms the count.
  const [selectedGroup, setSelectedGroup] = useState<DeadLetterGroup>();
  return useCanReplay(group.registrationId) ? (
    <>
      <Button kind="primary" icon="replay" onClick={() => setSelectedGroup(group)}>
        Replay all
      </Button>
      {selectedGroup && (
        <ReplayDialog
          title="Replay these dead letters?"
          verb="Replay"
          path="/dead-letters/replay"
          filter={buildGroupFilter(selectedGroup)}
          registrationId={group.registrationId}
          emptyText="None is left to replay. They have been replayed or removed in the meantime."
          onClose={() => setSelectedGroup(undefined)}
        >
          <p class="muted">Each keeps its delivery ID, and gets a new set of retries.</p>
        </ReplayDialog>
      )}
    </>
  ) : null;
}
