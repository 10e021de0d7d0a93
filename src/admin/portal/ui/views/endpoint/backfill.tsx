import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { getEndpointPath } from '../../api/endpoints.js';
import { Button } from '../../components/button.js';
import { FormErrorProvider } from '../../components/form.js';
import { Card } from '../../components/layout.js';
import { ReplayDialog } from '../../components/replay-dialog.js';
import { PeriodField, TimeRangeFields } from '../../components/time-range-fields.js';
import { InputError } from '../../utils/input.js';
import { parseTimeFilter, resolveTimeFilter, type TimeFilter } from '../../utils/time-filter.js';

export function BackfillCard({ registrationId }: { registrationId: string }): VNode {
  const [isOpen, setIsOpen] = useState(false);
  return (
    <Card title="Missed events">
      <p class="muted">
        Send stored events that this endpoint never got, such as those from before it was added.
      </p>
      <Button icon="clock" onClick={() => setIsOpen(true)}>
        Backfill events
      </Button>
      {isOpen && <BackfillDialog registrationId={registrationId} onClose={() => setIsOpen(false)} />}
    </Card>
  );
}

function BackfillDialog({ registrationId, onClose }: { registrationId: string; onClose: () => void }): VNode {
  const [draft, setDraft] = useState<TimeFilter>({ within: '24h' });
  // A period's start is computed once for each selection, so that the preview and the backfill use the same range.
  const { range, error } = useMemo(() => parseBackfillRange(draft), [draft]);
  return (
    <ReplayDialog
      title="Backfill missed events?"
      verb="Send"
      path={`${getEndpointPath(registrationId)}/backfill`}
      filter={range}
      registrationId={registrationId}
      emptyText="This endpoint has missed no stored event in that time."
      onClose={onClose}
    >
      <p class="muted">
        Each stored event that it now subscribes to, and has no delivery of, is queued, oldest first.
      </p>
      <FormErrorProvider error={error}>
        <PeriodField draft={draft} setDraft={setDraft} isRequired />
        <TimeRangeFields draft={draft} setDraft={setDraft} />
      </FormErrorProvider>
    </ReplayDialog>
  );
}

function parseBackfillRange(draft: TimeFilter): { range?: Omit<TimeFilter, 'within'>; error?: InputError } {
  try {
    const range = resolveTimeFilter(parseTimeFilter(draft));
    return range.since ? { range } : { error: new InputError('since', 'Enter a date and time.') };
  } catch (error) {
    return { error: error as InputError };
  }
}
