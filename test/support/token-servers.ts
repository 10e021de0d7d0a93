import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { createReceiver, registerCleanup } from './app.js';
import { loopbackCertificate } from './certificates.js';
import type { ReceiverOptions } from './receiver.js';

export const CLIENT_SECRET = 'client-secret-marker';

export function createAuth(tokenUrl: string, fields: object = {}) {
  return { type: 'oauth2' as const, tokenUrl, clientId: 'sender', clientSecret: CLIENT_SECRET, ...fields };
}

export function createTokenResponse(accessToken: string, fields: object = {}) {
  return {
    body: JSON.stringify({ access_token: accessToken, token_type: 'Bearer', expires_in: 3600, ...fields }),
  };
}

/** A token server whose responses a test controls. By default it issues `access-token-1`, `access-token-2` and so on. */
export function createStubTokenServer(options: ReceiverOptions = {}) {
  let tokenCount = 0;
  return createReceiver({ respond: () => createTokenResponse(`access-token-${++tokenCount}`), ...options });
}

/** Starts oidc-provider on loopback until the end of the test. `clientSecrets` maps each client id to its secret. */
export async function startOidcProvider(clientSecrets: Record<string, string>) {
  const { default: Provider } = await import('oidc-provider');
  const server = createServer({ ...loopbackCertificate });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  registerCleanup(() => server.close().closeAllConnections());
  const issuer = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const signingKey = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ format: 'jwk' });
  const provider = new Provider(issuer, {
    clients: Object.entries(clientSecrets).map(([clientId, clientSecret]) => ({
      client_id: clientId,
      client_secret: clientSecret,
      grant_types: ['client_credentials'],
      response_types: [],
      id_token_signed_response_alg: 'ES256',
    })),
    features: { clientCredentials: { enabled: true }, devInteractions: { enabled: false } },
    jwks: { keys: [signingKey] },
    scopes: ['hooks:write', 'hooks:test'],
    ttl: { ClientCredentials: 600 },
  });
  server.on('request', provider.callback());
  let grantCount = 0;
  provider.on('grant.success', () => grantCount++);
  return {
    tokenUrl: `${issuer}/token`,
    getGrantCount: () => grantCount,
    /** Resolves with the valid token of an `Authorization` header, or `undefined`. */
    findToken: (authorization = '') => provider.ClientCredentials.find(authorization.replace('Bearer ', '')),
  };
}
