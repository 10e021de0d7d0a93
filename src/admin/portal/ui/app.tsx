import type { VNode } from 'preact';
import { get, setOperatorTenant } from './api/client.js';
import { POLL_INTERVAL_MS, useQuery } from './api/hooks.js';
import type { Session } from './api/types.js';
import { Icon } from './components/icon.js';
import { LinkUnavailable } from './components/link-unavailable.js';
import { SecretDialog } from './components/secret-dialog.js';
import { Shell } from './components/shell.js';
import { QueryResult } from './components/states.js';
import { link } from './state/link.js';
import { toast } from './state/notifications.js';
import { selectedTenantId } from './state/operator.js';
import { Console } from './views/console/console.js';
import { TenantPortal } from './views/tenant-portal.js';

export function App(): VNode | null {
  const { state } = link.value;
  if (state === 'replaced') return null;
  return (
    <>
      {state === 'open' ? <Portal /> : <LinkUnavailable state={state} />}
      {/* Rendered outside Portal, so that the secret stays visible if the link expires while it is being copied. */}
      <SecretDialog />
      <div role="status">
        {toast.value && (
          <p class="toast">
            <Icon name={toast.value.kind === 'success' ? 'done' : 'alert'} />
            {toast.value.message}
          </p>
        )}
      </div>
    </>
  );
}

/** A link's session never changes, so it is fetched only until that succeeds. */
let loadedSession: Session | undefined;

async function loadSession(): Promise<Session> {
  loadedSession ??= await get<Session>('/session');
  if (loadedSession.role === 'operator') setOperatorTenant(selectedTenantId);
  return loadedSession;
}

function Portal(): VNode {
  const query = useQuery('session', loadSession, (data) => (data ? undefined : POLL_INTERVAL_MS));
  const session = query.data;
  if (!session)
    return (
      <Shell>
        <QueryResult query={query}>{() => null}</QueryResult>
      </Shell>
    );
  if (session.role !== 'operator') return <TenantPortal session={session} tenantId={session.tenantId} />;
  return selectedTenantId ? (
    <TenantPortal session={session} tenantId={selectedTenantId} />
  ) : (
    <Console session={session} />
  );
}
