import type { VNode } from 'preact';
import { Button } from '../../components/button.js';
import { bindField, NO_AUTOCORRECT_PROPS } from '../../components/fields.js';
import { FieldError, useFieldError } from '../../components/form.js';
import { Icon } from '../../components/icon.js';
import type { DraftProps } from './draft.js';
import { getStoredHeaderEdit, type HeaderRow } from './header-edits.js';

interface HeadersEditorProps extends DraftProps {
  storedNames: readonly string[];
  /** Whether the stored values cannot be kept, because the URL's origin has changed. */
  mustReplace: boolean;
}

export function HeadersEditor({ draft, setDraft, storedNames, mustReplace }: HeadersEditorProps): VNode {
  const { stored, added } = draft.headers;
  const setAdded = (rows: HeaderRow[]): void => setDraft({ ...draft, headers: { stored, added: rows } });
  function setStoredValue(name: string, value: string | null): void {
    const edits = [...stored.filter((edit) => edit.name !== name), { name, value }];
    setDraft({ ...draft, headers: { stored: edits, added } });
  }
  return (
    <fieldset class="stack tight">
      <legend>Custom headers</legend>
      <p class="hint">Sent with each request. Their values are kept secret and are not shown again.</p>
      {storedNames.map((name) => (
        <StoredHeader
          key={name}
          name={name}
          value={getStoredHeaderEdit(draft.headers, name)}
          placeholder={mustReplace ? 'Enter it again' : 'Unchanged'}
          onChange={(value) => setStoredValue(name, value)}
        />
      ))}
      {added.map((row, index) => (
        <AddedHeader
          key={index}
          label={`header ${storedNames.length + index + 1}`}
          row={row}
          onChange={(changed) => setAdded(changed ? added.with(index, changed) : added.toSpliced(index, 1))}
        />
      ))}
      <FieldError message={useFieldError('Custom headers', 'headers', 'headerChanges')} />
      <Button icon="plus" onClick={() => setAdded([...added, { name: '', value: '' }])}>
        Add header
      </Button>
    </fieldset>
  );
}

interface StoredHeaderProps {
  name: string;
  value: string | null;
  placeholder: string;
  onChange: (value: string | null) => void;
}

function StoredHeader({ name, value, placeholder, onChange }: StoredHeaderProps): VNode {
  const isRemoved = value === null;
  return (
    <div class="header-row">
      <code>{isRemoved ? <s>{name}</s> : name}</code>
      {isRemoved ? (
        <span class="hint">Removed when you save</span>
      ) : (
        <input
          {...NO_AUTOCORRECT_PROPS}
          aria-label={`Value of ${name}`}
          placeholder={placeholder}
          value={value}
          onInput={(event) => onChange(event.currentTarget.value)}
        />
      )}
      <Button
        label={isRemoved ? `Undo removing ${name}` : `Remove ${name}`}
        onClick={() => onChange(isRemoved ? '' : null)}
      >
        {isRemoved ? 'Undo' : <Icon name="close" />}
      </Button>
    </div>
  );
}

interface AddedHeaderProps {
  label: string;
  row: HeaderRow;
  /** Receives `undefined` when the row is removed. */
  onChange: (row: HeaderRow | undefined) => void;
}

function AddedHeader({ label, row, onChange }: AddedHeaderProps): VNode {
  return (
    <div class="header-row">
      <input
        {...NO_AUTOCORRECT_PROPS}
        {...bindField(row, onChange, 'name')}
        aria-label={`Name of ${label}`}
        placeholder="Name"
      />
      <input
        {...NO_AUTOCORRECT_PROPS}
        {...bindField(row, onChange, 'value')}
        aria-label={`Value of ${label}`}
        placeholder="Value"
      />
      <Button label={`Remove ${label}`} onClick={() => onChange(undefined)}>
        <Icon name="close" />
      </Button>
    </div>
  );
}
