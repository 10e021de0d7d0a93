import type { VNode } from 'preact';
import type { Endpoint } from '../../api/types.js';
import { bindField, Choice, Field, NO_AUTOCORRECT_PROPS } from '../../components/fields.js';
import { FieldError, useFieldError } from '../../components/form.js';
import type { Draft, DraftProps } from './draft.js';

const KEEP_HINT = 'Leave it empty to keep the stored one.';

export function CredentialFields({
  draft,
  setDraft,
  endpoint,
}: DraftProps & { endpoint: Endpoint | undefined }): VNode {
  const renderField = (
    name: keyof Draft,
    label: string,
    Control: 'input' | 'textarea',
    hint?: string,
  ): VNode => (
    <Field label={label} name={name} hint={hint}>
      {(field) => <Control {...field} {...NO_AUTOCORRECT_PROPS} {...bindField(draft, setDraft, name)} />}
    </Field>
  );
  return (
    <>
      <div class="stack">
        <Choice
          label="Send an OAuth2 access token"
          hint="For a gateway that requires the client-credentials grant."
          checked={draft.usesOAuth2}
          onChange={(usesOAuth2) => setDraft({ ...draft, usesOAuth2 })}
        />
        <FieldError message={useFieldError('OAuth2', 'auth')} />
        {draft.usesOAuth2 && (
          <>
            {renderField('tokenUrl', 'Token endpoint', 'input')}
            <div class="pair">
              {renderField('clientId', 'Client ID', 'input')}
              {renderField('clientSecret', 'Client secret', 'input', endpoint?.auth ? KEEP_HINT : undefined)}
            </div>
            <div class="pair">
              {renderField('scopes', 'Scopes', 'input', 'Optional. Separate them with spaces.')}
              {renderField('audience', 'Audience', 'input', 'Optional.')}
            </div>
          </>
        )}
      </div>
      <div class="stack">
        <Choice
          label="Present a client certificate"
          hint="For a server that requires mutual TLS."
          checked={draft.usesCertificate}
          onChange={(usesCertificate) => setDraft({ ...draft, usesCertificate })}
        />
        <FieldError message={useFieldError('The client certificate', 'tls')} />
        {draft.usesCertificate && (
          <>
            {renderField(
              'certificate',
              'Certificate',
              'textarea',
              'PEM, followed by any intermediate certificates.',
            )}
            {renderField(
              'privateKey',
              'Private key',
              'textarea',
              `PEM, without a passphrase. ${endpoint?.tls ? KEEP_HINT : ''}`,
            )}
            {renderField(
              'rootCertificates',
              'Trusted roots',
              'textarea',
              'Optional PEM, if a private authority signed your server’s certificate.',
            )}
          </>
        )}
      </div>
    </>
  );
}
