import type { VNode } from 'preact';
import { useFormats } from '../../api/formats.js';
import { bindField, Field } from '../../components/fields.js';
import { ErrorAlert } from '../../components/states.js';
import type { DraftProps } from './draft.js';

export function FormatField({ draft, setDraft }: DraftProps): VNode {
  const query = useFormats();
  const formats = query.data;
  const selected = formats?.find(({ name, isDefault }) => (draft.format ? name === draft.format : isDefault));
  if (!formats) return <ErrorAlert error={query.error} />;
  return (
    <Field
      label="Format"
      name="format"
      hint={selected?.description ?? 'It decides the body, headers and signatures of each request.'}
    >
      {(field) => (
        <select {...field} {...bindField(draft, setDraft, 'format')} value={selected?.name}>
          {formats.map(({ name }) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      )}
    </Field>
  );
}
