import { createContext, type ComponentChildren, type VNode } from 'preact';
import { useContext, useEffect, useRef, useState } from 'preact/hooks';
import type { Action } from '../api/hooks.js';
import { InputError } from '../utils/input.js';
import { ErrorAlert } from './states.js';

const FormErrorContext = createContext<{ error?: InputError | undefined; isShownAtField?: boolean }>({});

interface FormProps {
  class?: string;
  /** If set, the form is a search landmark with this name. */
  searchLabel?: string;
  action: Action;
  /** A field's error from another source than `action`, such as the query that the form controls. */
  fieldError?: InputError | undefined;
  /** If it throws an `InputError` or a server error about a field, the `Field` of that name shows the message. */
  onSubmit: () => unknown;
  children: ComponentChildren;
}

/** A form that shows each error at its field, and moves the focus there. `FormAlert` shows the other errors. */
export function Form({ searchLabel, action, fieldError, onSubmit, children, ...props }: FormProps): VNode {
  const element = useRef<HTMLFormElement>(null);
  const error = action.error ?? fieldError;
  const [unmatchedError, setUnmatchedError] = useState<InputError>();
  useEffect(() => {
    const field = element.current?.querySelector('.field-error')?.parentElement;
    if (!field) return setUnmatchedError(action.error);
    (field.querySelector<HTMLElement>('[aria-invalid=true]') ?? field.querySelector('input'))?.focus();
    field.scrollIntoView({ block: 'nearest' });
  }, [action.error, fieldError?.message]);

  function handleSubmit(event: Event): void {
    event.preventDefault();
    action.run(async () => {
      // The value of a partly filled date input is empty, which would be read as "no limit".
      const incomplete = [...element.current!.querySelectorAll('input')].find(
        ({ validity }) => validity.badInput,
      );
      if (incomplete) throw new InputError(incomplete.name, ' needs a complete, valid date and time.');
      await onSubmit();
    });
  }

  return (
    <form
      {...props}
      ref={element}
      noValidate
      role={searchLabel ? 'search' : undefined}
      aria-label={searchLabel}
      onSubmit={handleSubmit}
    >
      <FormErrorContext value={{ error, isShownAtField: error !== unmatchedError }}>
        {children}
      </FormErrorContext>
    </form>
  );
}

/** Shows `error` at its field, for fields that are validated as the user types and have no enclosing `Form`. */
export function FormErrorProvider({
  error,
  children,
}: {
  error: InputError | undefined;
  children: ComponentChildren;
}): VNode {
  return <FormErrorContext value={{ error }}>{children}</FormErrorContext>;
}

/** Returns the enclosing form's error message if it is about one of the fields in `names`. */
export function useFieldError(label: string, ...names: (string | undefined)[]): string | undefined {
  const { error } = useContext(FormErrorContext);
  if (!error?.field || !names.includes(error.field)) return undefined;
  const { message } = error;
  return message.startsWith(' ') ? label + message : message;
}

/** It must be a child of the element that contains the field's inputs. */
export function FieldError({ id, message }: { id?: string; message: string | undefined }): VNode | null {
  return message ? (
    <p class="field-error" id={id} role="alert">
      {message}
    </p>
  ) : null;
}

/** Shows the enclosing form's error if no field shows it. */
export function FormAlert(): VNode | null {
  const { error, isShownAtField } = useContext(FormErrorContext);
  return isShownAtField ? null : <ErrorAlert error={error} />;
}
