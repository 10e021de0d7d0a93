import type { RegistrationChanges } from '../../../../model/registration/registration.dto.js';
import { mutate } from './client.js';
import { ApiError } from './errors.js';
import type { Endpoint, EndpointWithSecret } from './types.js';

export function getEndpointPath(id: string): string {
  return `/registrations/${encodeURIComponent(id)}`;
}

/** The server also accepts changes to a removed endpoint, which the page must not report as a success. */
export async function changeEndpoint<Result extends Endpoint>(
  id: string,
  action: 'update' | 'pause' | 'resume' | 'rotate-secret' | 'finish-rotation',
  body?: object,
): Promise<Result> {
  const path = getEndpointPath(id);
  const endpoint = await (action === 'update'
    ? mutate<Result>('PATCH', path, body)
    : mutate<Result>('POST', `${path}/${action}`, body));
  if (!endpoint.active) throw new ApiError('This endpoint was removed, so the change has no effect.', 409);
  return endpoint;
}

/**
 * Creates the endpoint. If `identity.id` exists, an earlier call created it and its response was lost. That endpoint
 * is then updated to `fields`, which the user may have edited since.
 */
export async function createEndpoint(
  identity: { id: string; secret: string },
  { headerChanges, ...otherFields }: RegistrationChanges,
): Promise<EndpointWithSecret> {
  const fields = { ...otherFields, headers: headerChanges ?? null };
  const givenFields = Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null));
  try {
    return await mutate('POST', '/registrations', { ...givenFields, ...identity });
  } catch (error) {
    if ((error as ApiError).status !== 409) throw error;
    const endpoint = await changeEndpoint(identity.id, 'update', fields).catch((updateError: ApiError) => {
      // The conflict had another cause, such as the application's own validation.
      throw updateError.status === 404 ? error : updateError;
    });
    // The pull token was in the lost response, and only a new secret gives a new one.
    if (endpoint.mode === 'pull') return changeEndpoint(identity.id, 'rotate-secret', { overlapMs: 0 });
    return { ...endpoint, secret: identity.secret };
  }
}

export async function removeEndpoint(id: string): Promise<void> {
  await mutate('DELETE', getEndpointPath(id)).catch((error: ApiError) => {
    // An earlier request, or another user, has removed it.
    if (error.status !== 404) throw error;
  });
}
