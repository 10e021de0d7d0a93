import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { useEventTypes } from '../../api/event-types.js';
import type { EventType } from '../../api/types.js';
import { bindField, Choice, Field, FilterInput, NO_AUTOCORRECT_PROPS } from '../../components/fields.js';
import { SchemaView } from '../../components/schema.js';
import { QueryResult } from '../../components/states.js';
import type { DraftProps } from './draft.js';

const MAX_TYPES_WITHOUT_FILTER = 12;

export function EventPicker({ draft, setDraft }: DraftProps): VNode {
  const query = useEventTypes();
  return (
    <>
      <fieldset class="pair" aria-label="Which events to send">
        <Choice
          group="events"
          label="All events"
          hint="Types that are added later too."
          checked={draft.allEvents}
          onChange={() => setDraft({ ...draft, allEvents: true })}
        />
        <Choice
          group="events"
          label="Selected events"
          hint="Only the types that you pick."
          checked={!draft.allEvents}
          onChange={() => setDraft({ ...draft, allEvents: false })}
        />
      </fieldset>
      {!draft.allEvents && (
        <>
          <QueryResult query={query}>
            {(types) => <Catalogue types={types} draft={draft} setDraft={setDraft} />}
          </QueryResult>
          <Field
            label="Other types or prefixes"
            name="events"
            hint="Optional, separated by commas. job.* matches every type that starts with “job.”."
          >
            {(field) => (
              <input
                {...field}
                {...NO_AUTOCORRECT_PROPS}
                {...bindField(draft, setDraft, 'additionalEvents')}
              />
            )}
          </Field>
        </>
      )}
    </>
  );
}

function Catalogue({ types, draft, setDraft }: DraftProps & { types: EventType[] }): VNode {
  // Computed once, so that prefixes and types that are not in the catalogue keep their rows when unchecked.
  const [unlistedTypes] = useState(() =>
    draft.events
      .filter((entry) => !types.some(({ type }) => type === entry))
      .map((type) => ({
        type,
        description: type.endsWith('*') ? 'Every type with this prefix.' : null,
        schema: null,
      })),
  );
  const [search, setSearch] = useState('');
  const matchingTypes = [...unlistedTypes, ...types].filter(({ type, description }) =>
    `${type} ${description ?? ''}`.toLowerCase().includes(search.trim().toLowerCase()),
  );
  const toggleType = (type: string, checked: boolean): void =>
    setDraft({
      ...draft,
      events: checked ? [...draft.events, type] : draft.events.filter((entry) => entry !== type),
    });
  return (
    <>
      {types.length > MAX_TYPES_WITHOUT_FILTER && (
        <FilterInput label="Filter event types" value={search} onInput={setSearch} />
      )}
      <ul class="list picker" aria-label="Event types">
        {matchingTypes.length === 0 && <li class="muted">No type matches.</li>}
        {matchingTypes.map(({ type, description, schema }) => (
          <li key={type}>
            <Choice
              label={<code>{type}</code>}
              hint={description}
              checked={draft.events.includes(type)}
              onChange={(checked) => toggleType(type, checked)}
            />
            {schema !== null && (
              <details>
                <summary aria-label={`Schema of ${type}`}>Schema</summary>
                <SchemaView type={type} schema={schema} />
              </details>
            )}
          </li>
        ))}
      </ul>
    </>
  );
}
