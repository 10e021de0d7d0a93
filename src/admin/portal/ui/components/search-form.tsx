import type { VNode } from 'preact';
import { useId, useLayoutEffect, useState } from 'preact/hooks';
import { revision } from '../api/client.js';
import { useEventTypes } from '../api/event-types.js';
import { useAction } from '../api/hooks.js';
import { navigate } from '../state/route.js';
import { trimPasted, type InputError } from '../utils/input.js';
import { createTimeFilterDraft, parseTimeFilter, type TimeFilter } from '../utils/time-filter.js';
import { Button } from './button.js';
import { bindField, Field, NO_AUTOCORRECT_PROPS, SelectField, type SelectOption } from './fields.js';
import { Form } from './form.js';
import { PeriodField, TimeRangeFields } from './time-range-fields.js';

/** The search parameters in the URL fragment. */
export type Search = TimeFilter & Partial<Record<'anyId' | 'eventType' | 'state' | 'registrationId', string>>;

interface SearchFormProps {
  label: string;
  idLabel: string;
  search: Search;
  selects?: { label: string; name: keyof Search; options: SelectOption[] }[];
  queryError: InputError | undefined;
  getHref: (search: Search) => string;
}

/** Submitting the current search again fetches its results again. */
export function navigateOrRefetch(href: string): void {
  if (href === location.hash) revision.value++;
  else navigate(href);
}

export function SearchForm({
  label,
  idLabel,
  search,
  selects = [],
  queryError,
  getHref,
}: SearchFormProps): VNode {
  const action = useAction(0);
  const types = useEventTypes().data ?? [];
  const typesId = useId();
  const initialDraft: Search = { ...search, ...createTimeFilterDraft(search) };
  const [draft, setDraft] = useState(initialDraft);
  useLayoutEffect(() => setDraft(initialDraft), [getHref(search)]);

  function handleSubmit(): void {
    const { anyId, eventType } = draft;
    const href = getHref({
      ...draft,
      anyId: trimPasted(anyId),
      eventType: trimPasted(eventType),
      ...parseTimeFilter(draft),
    });
    navigateOrRefetch(href);
  }

  return (
    <Form class="search" searchLabel={label} action={action} fieldError={queryError} onSubmit={handleSubmit}>
      <Field label={idLabel} name="jobId">
        {(field) => (
          <input
            {...field}
            {...NO_AUTOCORRECT_PROPS}
            {...bindField(draft, setDraft, 'anyId')}
            placeholder="Any ID"
          />
        )}
      </Field>
      <Field label="Event type" name="eventType">
        {(field) => (
          <input
            {...field}
            {...NO_AUTOCORRECT_PROPS}
            {...bindField(draft, setDraft, 'eventType')}
            list={typesId}
            placeholder="Any type"
          />
        )}
      </Field>
      {selects.map(({ name, ...select }) => (
        <SelectField key={name} {...select} {...bindField(draft, setDraft, name)} />
      ))}
      <PeriodField draft={draft} setDraft={setDraft} />
      <TimeRangeFields draft={draft} setDraft={setDraft} />
      <Button icon="search" isSubmit>
        Search
      </Button>
      <datalist id={typesId}>
        {types.map(({ type }) => (
          <option key={type} value={type} />
        ))}
      </datalist>
    </Form>
  );
}
