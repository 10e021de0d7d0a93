import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { get, request } from '../../api/client.js';
import { useAction } from '../../api/hooks.js';
import type { Page, StoredEvent } from '../../api/types.js';
import { Button } from '../../components/button.js';
import { bindField, Choice, Field, NO_AUTOCORRECT_PROPS } from '../../components/fields.js';
import { Banner, ErrorAlert } from '../../components/states.js';
import { InputError, parseJsonObject } from '../../utils/input.js';
import type { DraftProps } from './draft.js';

const EXAMPLE_FILTER = '{ "data.region": "eu", "data.total": { "$gte": 100 } }';
const EXAMPLE_EVENT = '{ "type": "order.created", "data": { "region": "eu", "total": 250 } }';

export function FilterEditor({ draft, setDraft }: DraftProps): VNode {
  return (
    <>
      <Choice
        label="Only events whose data matches a filter"
        checked={draft.usesFilter}
        onChange={(usesFilter) => setDraft({ ...draft, usesFilter })}
      />
      {draft.usesFilter && (
        <>
          <Field
            label="Filter"
            name="filter"
            hint="JSON with conditions on type, jobId and data. Operators: $eq $ne $gt $gte $lt $lte $in $nin $exists $all $elemMatch $and $or $not."
          >
            {(field) => (
              <textarea
                {...field}
                {...NO_AUTOCORRECT_PROPS}
                {...bindField(draft, setDraft, 'filter')}
                placeholder={EXAMPLE_FILTER}
              />
            )}
          </Field>
          <FilterTester filterText={draft.filter} />
        </>
      )}
    </>
  );
}

/** The server evaluates the filter, with the code that routes real events. */
function FilterTester({ filterText }: { filterText: string }): VNode {
  const [eventText, setEventText] = useState(EXAMPLE_EVENT);
  const [result, setResult] = useState<{ input: string; matches: boolean }>();
  const action = useAction(0);
  const input = `${filterText}\n${eventText}`;

  async function testFilter(): Promise<void> {
    try {
      const body = {
        filter: parseJsonObject('filter', filterText),
        event: parseJsonObject('event', eventText),
      };
      setResult({ input, ...(await request<{ matches: boolean }>('POST', '/filters/test', body)) });
    } catch (error) {
      const { field, message } = error as InputError;
      if (!message.startsWith(' ')) throw error;
      throw new InputError(field, `The ${field === 'filter' ? 'filter' : 'sample event'}${message}`);
    }
  }

  async function loadLatestEvent(): Promise<void> {
    const [latest] = (await get<Page<StoredEvent>>('/events?limit=1')).items;
    if (!latest) throw new InputError(undefined, 'No event is stored yet.');
    const { eventType, jobId, data } = await get<StoredEvent & { data: unknown }>(
      `/events/${encodeURIComponent(latest.eventId)}`,
    );
    setEventText(JSON.stringify({ type: eventType, jobId: jobId ?? undefined, data }, null, 2));
  }

  return (
    <>
      <Field label="Sample event" hint="Trying the filter sends and saves nothing.">
        {(field) => (
          <textarea
            {...field}
            {...NO_AUTOCORRECT_PROPS}
            value={eventText}
            onInput={(event) => setEventText(event.currentTarget.value)}
          />
        )}
      </Field>
      <div class="row">
        <Button busy={action.busy} onClick={() => action.run(testFilter)}>
          Try the filter
        </Button>
        <Button onClick={() => action.run(loadLatestEvent)}>Use the latest event</Button>
      </div>
      <ErrorAlert error={action.error} />
      {result?.input === input && (
        <div role="status">
          <Banner tone={result.matches ? 'good' : 'info'}>
            The filter {result.matches ? 'matches' : 'does not match'} the sample event.
          </Banner>
        </div>
      )}
    </>
  );
}
