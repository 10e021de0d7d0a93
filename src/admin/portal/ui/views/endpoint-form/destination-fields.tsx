import type { VNode } from 'preact';
import { bindField, Choice, Field, NO_AUTOCORRECT_PROPS } from '../../components/fields.js';
import { Banner } from '../../components/states.js';
import { EndpointLink } from '../../components/values.js';
import { useTenant } from '../../state/tenant.js';
import { normalizeUrl } from '../../utils/input.js';
import { findDraftUrl, type DraftProps } from './draft.js';

interface DestinationFieldsProps extends DraftProps {
  endpointId: string;
  mustReplaceHeaders: boolean;
  canChooseMode: boolean;
}

export function DestinationFields({
  draft,
  setDraft,
  endpointId,
  mustReplaceHeaders,
  canChooseMode,
}: DestinationFieldsProps): VNode {
  // Stored URLs have no user name or password.
  const href = findDraftUrl(draft)?.href.replace(/\/\/[^/]*@/, '//');
  const duplicate = [...useTenant().endpoints.values()].find(
    ({ id, active, url }) => active && id !== endpointId && url === href,
  );
  return (
    <>
      {canChooseMode && (
        <Choice
          label="My program fetches the deliveries"
          hint="For a network that accepts no incoming requests. This cannot be changed later."
          checked={draft.mode === 'pull'}
          onChange={(isPull) =>
            setDraft({ ...draft, mode: isPull ? 'pull' : 'push', url: '', timeoutSeconds: '' })
          }
        />
      )}
      {draft.mode === 'push' && (
        <Field
          label="URL"
          name="url"
          hint="It gets a POST request for each event. Any 2xx response counts as delivered."
        >
          {(field) => (
            <input
              {...field}
              {...NO_AUTOCORRECT_PROPS}
              {...bindField(draft, setDraft, 'url')}
              inputMode="url"
              required
              placeholder="https://example.com/webhooks"
              onBlur={() => setDraft({ ...draft, url: normalizeUrl(draft.url) })}
            />
          )}
        </Field>
      )}
      {duplicate && (
        <div role="status">
          <Banner tone="warn">
            This URL is already registered, as <EndpointLink id={duplicate.id} />. An event that both
            endpoints subscribe to arrives twice.
          </Banner>
        </div>
      )}
      {mustReplaceHeaders && (
        <div role="status">
          <Banner tone="warn">
            This URL is on a different server. Stored credentials and headers are not sent there: enter them
            again under Custom headers, or remove them.
          </Banner>
        </div>
      )}
      <Field label="Description" name="description" hint="Optional. It names the endpoint on these pages.">
        {(field) => <input {...field} {...bindField(draft, setDraft, 'description')} autocomplete="off" />}
      </Field>
    </>
  );
}
