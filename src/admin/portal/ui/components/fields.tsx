import type { ComponentChildren, VNode } from 'preact';
import { useId } from 'preact/hooks';
import { FieldError, useFieldError } from './form.js';

interface FieldProps {
  label: string;
  /** The name by which errors refer to this field. */
  name?: string;
  hint?: string | undefined;
  /** Renders the form control, which must apply `attributes`. */
  children: (attributes: {
    id: string;
    name: string | undefined;
    'aria-describedby': string | undefined;
    'aria-invalid': boolean;
  }) => VNode;
}

export function Field({ label, name, hint, children }: FieldProps): VNode {
  const id = useId();
  const error = useFieldError(label, name);
  const descriptionId = error ? `${id}-error` : hint && `${id}-hint`;
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {children({ id, name, 'aria-describedby': descriptionId, 'aria-invalid': error !== undefined })}
      <FieldError id={`${id}-error`} message={error} />
      {hint && (
        <p class="hint" id={`${id}-hint`}>
          {hint}
        </p>
      )}
    </div>
  );
}

export type SelectOption = [value: string, text: string];

interface SelectFieldProps extends ReturnType<typeof bindField> {
  label: string;
  options: SelectOption[];
}

export function SelectField({ label, options, ...binding }: SelectFieldProps): VNode {
  return (
    <Field label={label}>
      {(field) => (
        <select {...field} {...binding}>
          {options.map(([value, text]) => (
            <option key={value} value={value}>
              {text}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}

interface ChoiceProps {
  /** The radio group's name. If omitted, the input is a checkbox. */
  group?: string;
  label: ComponentChildren;
  hint?: string | null | undefined;
  checked: boolean;
  onChange: (checked: boolean) => void;
}

export function Choice({ group, label, hint, checked, onChange }: ChoiceProps): VNode {
  return (
    <label class="choice">
      <input
        type={group ? 'radio' : 'checkbox'}
        name={group}
        checked={checked}
        onChange={(event) => onChange(event.currentTarget.checked)}
      />
      <span>
        {label}
        {hint && <span class="hint"> {hint}</span>}
      </span>
    </label>
  );
}

/** Input attributes that disable autocomplete, automatic capitalization and spell checking. */
export const NO_AUTOCORRECT_PROPS = {
  autocomplete: 'off',
  autocapitalize: 'off',
  spellcheck: false,
} as const;

interface FilterProps {
  label: string;
  value: string;
  onInput: (value: string) => void;
}

/** A search input that filters a list on each keystroke. Enter does not submit an enclosing form. */
export function FilterInput({ label, value, onInput }: FilterProps): VNode {
  return (
    <input
      {...NO_AUTOCORRECT_PROPS}
      type="search"
      aria-label={label}
      placeholder={label}
      value={value}
      onInput={(event) => onInput(event.currentTarget.value)}
      onKeyDown={(event) => {
        if (event.key === 'Enter') event.preventDefault();
      }}
    />
  );
}

/** Returns the `value` and `onInput` attributes that bind an input to `draft[name]`. */
export function bindField<Draft>(
  draft: Draft,
  setDraft: (draft: Draft) => void,
  name: keyof Draft,
): { value: string; onInput: (event: { currentTarget: { value: string } }) => void } {
  return {
    value: (draft[name] ?? '') as string,
    onInput: (event) => setDraft({ ...draft, [name]: event.currentTarget.value }),
  };
}
