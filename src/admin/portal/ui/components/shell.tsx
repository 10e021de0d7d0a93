import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useErrorBoundary } from 'preact/hooks';
import { config } from '../state/config.js';
import { route } from '../state/route.js';
import { Button } from './button.js';
import { EmptyPage } from './states.js';
import { TopBar, type TopBarProps } from './top-bar.js';

/** The top bar and the current view. */
export function Shell({ children, ...topBar }: TopBarProps & { children: ComponentChildren }): VNode {
  const { tab } = topBar;
  const { section, params } = route.value;
  useEffect(() => {
    // The title contains no tenant data, because the browser's history retains it after the link is replaced.
    document.title = tab ? `${tab} · ${config.title}` : config.title;
  }, [tab]);
  return (
    <>
      <TopBar {...topBar} />
      <main tabIndex={-1}>
        <ErrorBoundary key={`${section}/${params.id}`}>{children}</ErrorBoundary>
      </main>
    </>
  );
}

function ErrorBoundary({ children }: { children: ComponentChildren }): VNode {
  const [error] = useErrorBoundary((thrown) => reportError(thrown));
  return error ? (
    <EmptyPage
      icon="alert"
      tone="bad"
      title="Something went wrong"
      action={<Button onClick={() => location.reload()}>Reload</Button>}
    >
      This view could not be shown. Your webhooks are not affected.
    </EmptyPage>
  ) : (
    <>{children}</>
  );
}
