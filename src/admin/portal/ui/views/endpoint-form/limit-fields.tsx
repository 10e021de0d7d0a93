import type { VNode } from 'preact';
import { bindField, Choice, Field } from '../../components/fields.js';
import { config } from '../../state/config.js';
import type { DraftProps } from './draft.js';

// An input of type "number" would drop the comma of "2,5" and submit 25.
const DECIMAL_INPUT_PROPS = { inputMode: 'decimal', autocomplete: 'off' } as const;

export function LimitFields({ draft, setDraft }: DraftProps): VNode {
  const maxTimeoutSeconds = config.maxTimeoutMs / 1000;
  return (
    <>
      <div class="pair">
        <Field label="Rate limit" name="rateLimitPerSecond" hint="Requests per second. The rest are queued.">
          {(field) => (
            <input
              {...field}
              {...DECIMAL_INPUT_PROPS}
              {...bindField(draft, setDraft, 'rateLimit')}
              placeholder="No limit"
            />
          )}
        </Field>
        {draft.mode === 'push' && (
          <Field
            label="Timeout"
            name="timeoutMs"
            hint={`Seconds to wait for a response, up to ${maxTimeoutSeconds}.`}
          >
            {(field) => (
              <input
                {...field}
                {...DECIMAL_INPUT_PROPS}
                {...bindField(draft, setDraft, 'timeoutSeconds')}
                placeholder={String(maxTimeoutSeconds)}
              />
            )}
          </Field>
        )}
      </div>
      <Choice
        label="Send related events in order"
        hint="An event waits until the previous one for the same job or subject is delivered or becomes a dead letter."
        checked={draft.ordered}
        onChange={(ordered) => setDraft({ ...draft, ordered })}
      />
    </>
  );
}
