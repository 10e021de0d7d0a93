import type { RegistrationChanges } from '../../../../../model/registration/registration.dto.js';
import type { Endpoint } from '../../api/types.js';
import { InputError, parseUrl, trimPasted } from '../../utils/input.js';

/** The raw input values for `auth` and `tls`. An empty `clientSecret` or `privateKey` keeps the stored one. */
export interface CredentialDraft {
  usesOAuth2: boolean;
  tokenUrl: string;
  clientId: string;
  clientSecret: string;
  /** Separated by spaces or commas. */
  scopes: string;
  audience: string;
  usesCertificate: boolean;
  certificate: string;
  privateKey: string;
  rootCertificates: string;
}

type Credentials = Pick<RegistrationChanges, 'auth' | 'tls'>;

export function createCredentialDraft(endpoint: Endpoint | undefined): CredentialDraft {
  const { auth, tls } = endpoint ?? {};
  return {
    usesOAuth2: Boolean(auth),
    tokenUrl: auth?.tokenUrl ?? '',
    clientId: auth?.clientId ?? '',
    clientSecret: '',
    scopes: auth?.scopes.join(' ') ?? '',
    audience: auth?.audience ?? '',
    usesCertificate: Boolean(tls),
    certificate: tls?.cert ?? '',
    privateKey: '',
    rootCertificates: tls?.ca ?? '',
  };
}

export function parseCredentials(draft: CredentialDraft): Credentials {
  return {
    auth: draft.usesOAuth2
      ? {
          type: 'oauth2',
          tokenUrl: parseUrl('tokenUrl', draft.tokenUrl),
          clientId: parseRequiredText('clientId', draft.clientId),
          clientSecret: trimPasted(draft.clientSecret) || undefined,
          scopes: draft.scopes.split(/[\s,]+/).filter(Boolean),
          audience: trimPasted(draft.audience) || undefined,
        }
      : null,
    tls: draft.usesCertificate
      ? {
          cert: parseRequiredText('certificate', draft.certificate),
          key: trimPasted(draft.privateKey) || undefined,
          ca: trimPasted(draft.rootCertificates) || undefined,
        }
      : null,
  };
}

/** Applies the server's rule, so that the error is at the field: a stored secret is never sent to another origin. */
export function assertSecretsEntered(
  { url, auth, tls }: RegistrationChanges,
  endpoint: Endpoint | undefined,
): void {
  const origin = getOrigin(url);
  const tokenOrigin = getOrigin(auth?.tokenUrl);
  const hasNewOrigin = origin !== getOrigin(endpoint?.url);
  const hasNewTokenOrigin = auth && tokenOrigin !== getOrigin(endpoint?.auth?.tokenUrl);
  const createError = (field: string, isStored: unknown): InputError =>
    new InputError(
      field,
      isStored
        ? ' must be entered again, because it would be used with a different server.'
        : ' is required.',
    );
  if (auth && !auth.clientSecret && (hasNewOrigin || hasNewTokenOrigin))
    throw createError('clientSecret', endpoint?.auth);
  if (tls && !tls.key && (!endpoint?.tls || hasNewOrigin || (hasNewTokenOrigin && tokenOrigin !== origin)))
    throw createError('privateKey', endpoint?.tls);
}

function getOrigin(url: string | undefined): string | undefined {
  return url && new URL(url).origin;
}

function parseRequiredText(field: string, input: string): string {
  const text = trimPasted(input);
  if (text === '') throw new InputError(field, ' is required.');
  return text;
}
