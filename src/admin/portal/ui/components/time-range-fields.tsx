import type { VNode } from 'preact';
import { CUSTOM_RANGE, PERIODS, type TimeFilter } from '../utils/time-filter.js';
import { bindField, Field, SelectField, type SelectOption } from './fields.js';

const { timeZone } = new Intl.DateTimeFormat().resolvedOptions();

interface TimeFilterProps<Draft> {
  draft: Draft;
  setDraft: (draft: Draft) => void;
}

export function PeriodField<Draft extends TimeFilter>({
  draft,
  setDraft,
  isRequired,
}: TimeFilterProps<Draft> & { isRequired?: boolean }): VNode {
  const options: SelectOption[] = [
    ['', 'Any time'],
    ...PERIODS.map(({ name, label }): SelectOption => [name, label]),
    [CUSTOM_RANGE, 'Between…'],
  ];
  return (
    <SelectField
      label="Time"
      options={options.slice(isRequired ? 1 : 0)}
      {...bindField(draft, setDraft, 'within')}
    />
  );
}

/** Renders nothing unless `PeriodField` has the custom range selected. */
export function TimeRangeFields<Draft extends TimeFilter>({
  draft,
  setDraft,
}: TimeFilterProps<Draft>): VNode | null {
  const renderField = (label: string, name: 'since' | 'until'): VNode => (
    <Field label={label} name={name} hint={`Time zone: ${timeZone}`}>
      {(field) => (
        <input
          {...field}
          {...bindField(draft, setDraft, name)}
          type="datetime-local"
          max="9999-01-01T00:00"
        />
      )}
    </Field>
  );
  return draft.within === CUSTOM_RANGE ? (
    <div class="pair">
      {renderField('From', 'since')}
      {renderField('To', 'until')}
    </div>
  ) : null;
}
