import { createContext, type ComponentChildren, type VNode } from 'preact';
import { useContext, useEffect, useRef } from 'preact/hooks';
import { revision } from '../api/client.js';
import type { Query } from '../api/hooks.js';
import type { Tone } from '../utils/health.js';
import { hrefs } from '../state/route.js';
import { Button } from './button.js';
import { Icon, type IconName } from './icon.js';

interface EmptyStateProps {
  icon: IconName;
  title: string;
  tone?: Tone;
  action?: ComponentChildren;
  children: ComponentChildren;
}

export function EmptyState({
  icon,
  title,
  tone = 'neutral',
  action,
  children,
  heading: Heading = 'h2',
}: EmptyStateProps & { heading?: 'h1' | 'h2' }): VNode {
  return (
    <div class="empty">
      <span class={`empty-icon ${tone}`}>
        <Icon name={icon} />
      </span>
      <Heading>{title}</Heading>
      <p class="muted">{children}</p>
      {action}
    </div>
  );
}

/** An empty state that replaces a whole view. */
export function EmptyPage(props: EmptyStateProps): VNode {
  return (
    <div class="card">
      <EmptyState {...props} heading="h1" />
    </div>
  );
}

export function NotFound({ resourceName }: { resourceName: string }): VNode {
  return (
    <EmptyPage
      icon="search"
      title={`No such ${resourceName}`}
      action={<Button href={hrefs.overview}>Go to the overview</Button>}
    >
      The address may be mistyped, or what it pointed to is no longer kept.
    </EmptyPage>
  );
}

interface BannerProps {
  tone: Tone;
  title?: string;
  action?: ComponentChildren;
  children: ComponentChildren;
}

export function Banner({ tone, title, action, children }: BannerProps): VNode {
  return (
    <div class={`banner ${tone}`}>
      <Icon name={tone === 'good' ? 'done' : tone === 'bad' || tone === 'warn' ? 'alert' : 'info'} />
      <p>
        {title && <strong>{title}</strong>}
        {children}
      </p>
      {action}
    </div>
  );
}

/** Completes a field's error message, which starts with a space if it needs a subject. */
function formatError({ message }: Error): string {
  return message.startsWith(' ') ? `A value${message}` : message;
}

/** Shows an action's error message as an ARIA alert, and scrolls it into view. */
export function ErrorAlert({ error }: { error: Error | undefined }): VNode | null {
  const element = useRef<HTMLDivElement>(null);
  useEffect(() => {
    element.current?.scrollIntoView({ block: 'nearest' });
  }, [error]);
  return error ? (
    <div role="alert" ref={element}>
      <Banner tone="bad">{formatError(error)}</Banner>
    </div>
  ) : null;
}

function Loading(): VNode {
  return (
    <div class="skeleton" role="status">
      <span class="visually-hidden">Loading…</span>
      <i />
      <i />
      <i />
    </div>
  );
}

interface QueryResultProps<Data> {
  query: Query<Data>;
  /** If set, a 404 renders the not-found page for this resource name. */
  resourceName?: string;
  children: (data: Data) => ComponentChildren;
}

/** Whether an enclosing QueryResult already shows the stale-data banner, so that one outage shows one banner. */
const StaleBannerContext = createContext(false);

/** Renders a query's data, or its loading or error state. */
export function QueryResult<Data>({
  query: { data, error },
  resourceName,
  children,
}: QueryResultProps<Data>): VNode {
  const hasStaleBanner = useContext(StaleBannerContext);
  if (resourceName && error?.status === 404) return <NotFound resourceName={resourceName} />;
  const retryButton = (
    <Button icon="replay" onClick={() => revision.value++}>
      Try again
    </Button>
  );
  if (data !== undefined) {
    return (
      <StaleBannerContext value={hasStaleBanner || error !== undefined}>
        {error && !hasStaleBanner && (
          <div role="status">
            <Banner tone="warn" title="This may be out of date" action={retryButton}>
              {formatError(error)}
            </Banner>
          </div>
        )}
        {children(data)}
      </StaleBannerContext>
    );
  }
  return error ? (
    <div role="alert">
      <EmptyState icon="alert" tone="bad" title="This could not be loaded" action={retryButton}>
        {formatError(error)}
      </EmptyState>
    </div>
  ) : (
    <Loading />
  );
}
