import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { changeEndpoint, createEndpoint, getEndpointPath } from '../../api/endpoints.js';
import { POLL_INTERVAL_MS, useAction, useGet } from '../../api/hooks.js';
import type { Endpoint } from '../../api/types.js';
import { Button } from '../../components/button.js';
import { Form, FormAlert } from '../../components/form.js';
import { Card, PageHeader } from '../../components/layout.js';
import { Banner, EmptyPage, QueryResult } from '../../components/states.js';
import { config } from '../../state/config.js';
import { useDraft } from '../../state/drafts.js';
import { showToast, newSecret } from '../../state/notifications.js';
import { hrefs, navigate } from '../../state/route.js';
import { useTenant } from '../../state/tenant.js';
import { generateId, generateSecret } from '../../utils/random.js';
import { CredentialFields } from './credential-fields.js';
import { DestinationFields } from './destination-fields.js';
import { buildChanges, createDraft, DRAFT_OPTIONS, findDraftUrl, type Draft } from './draft.js';
import { EventPicker } from './event-picker.js';
import { FilterEditor } from './filter-editor.js';
import { FormatField } from './format-field.js';
import { assertHeadersReplaced } from './header-edits.js';
import { HeadersEditor } from './headers-editor.js';
import { LimitFields } from './limit-fields.js';

export function NewEndpointView(): VNode {
  return useTenant().canManage ? <EndpointForm /> : <ViewOnly />;
}

export function EditEndpointView({ id }: { id: string }): VNode {
  const query = useGet<Endpoint>(getEndpointPath(id), () => POLL_INTERVAL_MS);
  if (!useTenant().canManage) return <ViewOnly />;
  return (
    <QueryResult query={query} resourceName="endpoint">
      {(endpoint) => <EndpointForm endpoint={endpoint} />}
    </QueryResult>
  );
}

function ViewOnly(): VNode {
  return (
    <EmptyPage icon="key" title="This link is for viewing only">
      Ask someone who manages your webhooks to make the change.
    </EmptyPage>
  );
}

function EndpointForm({ endpoint }: { endpoint?: Endpoint }): VNode {
  const { draft, setDraft, baseDraft, isRestored, deleteSavedDraft, resetDraft } = useDraft(
    endpoint ? `endpoint:${endpoint.id}` : 'new-endpoint',
    createDraft(endpoint),
    DRAFT_OPTIONS,
  );
  const [identity] = useState(() => ({ id: generateId(), secret: generateSecret() }));
  const action = useAction();
  const isCreated = useTenant().endpoints.has(identity.id);
  const headersToReplace = endpoint ? listHeadersToReplace(endpoint, draft, baseDraft) : [];
  const mustReplaceHeaders = headersToReplace.length > 0;
  const back = endpoint
    ? { href: hrefs.endpoint(endpoint.id), label: 'Endpoint' }
    : { href: hrefs.overview, label: 'Overview' };

  async function saveEndpoint(): Promise<void> {
    if (endpoint) {
      if (!endpoint.active) throw new Error('This endpoint was removed, so it cannot be changed.');
      const changes = buildChanges(draft, baseDraft, endpoint);
      assertHeadersReplaced(headersToReplace, changes.headerChanges);
      await changeEndpoint(endpoint.id, 'update', changes);
      showToast('Changes saved');
    } else {
      newSecret.value = await createEndpoint(identity, buildChanges(draft));
    }
    deleteSavedDraft();
    navigate(hrefs.endpoint(endpoint?.id ?? identity.id));
  }

  function handleCancel(): void {
    deleteSavedDraft();
    navigate(back.href);
  }

  return (
    <Form class="stack narrow" action={action} onSubmit={saveEndpoint}>
      <PageHeader title={endpoint ? 'Edit endpoint' : 'Add an endpoint'} back={back} />
      {endpoint?.active === false && (
        <Banner tone="bad" title="This endpoint was removed">
          Nothing more is sent to it, and changes have no effect.
        </Banner>
      )}
      {isRestored && (
        <Banner
          tone="info"
          title="Your unsaved draft was restored"
          action={<Button onClick={resetDraft}>Discard draft</Button>}
        >
          A draft does not keep secrets. Check the header values, any client secret or private key, and any
          password or query in a URL.
        </Banner>
      )}
      <Card title="Destination">
        <DestinationFields
          draft={draft}
          setDraft={setDraft}
          endpointId={endpoint?.id ?? identity.id}
          mustReplaceHeaders={mustReplaceHeaders}
          canChooseMode={!endpoint && config.hasPullRoutes}
        />
      </Card>
      <Card title="Events">
        <EventPicker draft={draft} setDraft={setDraft} />
        <FilterEditor draft={draft} setDraft={setDraft} />
      </Card>
      <Card title="Delivery options">
        <FormatField draft={draft} setDraft={setDraft} />
        <HeadersEditor
          draft={draft}
          setDraft={setDraft}
          storedNames={endpoint?.headerNames ?? []}
          mustReplace={mustReplaceHeaders}
        />
        <LimitFields draft={draft} setDraft={setDraft} />
      </Card>
      {draft.mode === 'push' && (
        <Card title="Authentication">
          <CredentialFields draft={draft} setDraft={setDraft} endpoint={endpoint} />
        </Card>
      )}
      {isCreated && action.error && !action.error.field ? (
        <div role="alert">
          <Banner tone="warn" title="The endpoint was added, but the response was lost">
            Press Add endpoint again to see its signing secret. It will not be added twice.
          </Banner>
        </div>
      ) : (
        <FormAlert />
      )}
      <div class="actions">
        <Button disabled={action.busy} onClick={handleCancel}>
          Cancel
        </Button>
        <Button kind="primary" isSubmit busy={action.busy}>
          {endpoint ? 'Save changes' : 'Add endpoint'}
        </Button>
      </div>
    </Form>
  );
}

/** Stored header values are not sent to another origin, so each must be entered again or removed. */
function listHeadersToReplace(endpoint: Endpoint, draft: Draft, baseDraft: Draft): string[] {
  const url = findDraftUrl(draft);
  if (!url || draft.url === baseDraft.url || url.origin === new URL(endpoint.url).origin) return [];
  // A user name or password in the new URL replaces the Authorization header.
  const hasCredentials = Boolean(url.username || url.password);
  return endpoint.headerNames.filter((name) => !hasCredentials || name.toLowerCase() !== 'authorization');
}
