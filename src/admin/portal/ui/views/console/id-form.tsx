import type { VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import { useAction } from '../../api/hooks.js';
import { Button } from '../../components/button.js';
import { Field, NO_AUTOCORRECT_PROPS } from '../../components/fields.js';
import { Form } from '../../components/form.js';
import { navigateOrRefetch } from '../../components/search-form.js';
import { trimPasted } from '../../utils/input.js';

interface IdFormProps {
  label: string;
  /** The id in the current route. */
  id: string | undefined;
  getHref: (id: string) => string;
}

/** A search form with one field. */
export function IdForm({ label, id = '', getHref }: IdFormProps): VNode {
  const [text, setText] = useState(id);
  useLayoutEffect(() => setText(id), [id]);
  return (
    <Form
      class="id-form"
      searchLabel={label}
      action={useAction(0)}
      onSubmit={() => navigateOrRefetch(getHref(trimPasted(text)))}
    >
      <Field label={label}>
        {(field) => (
          <input
            {...field}
            {...NO_AUTOCORRECT_PROPS}
            value={text}
            onInput={(event) => setText(event.currentTarget.value)}
          />
        )}
      </Field>
      <Button icon="search" isSubmit>
        Search
      </Button>
    </Form>
  );
}
