import type { VNode } from 'preact';
import { config } from '../state/config.js';
import { listDraftSummaries } from '../state/drafts.js';
import { Card, DescriptionList } from './layout.js';
import { EmptyPage } from './states.js';
import { TopBar } from './top-bar.js';

export function LinkUnavailable({ state }: { state: 'missing' | 'expired' }): VNode {
  const returnButton = config.returnUrl && (
    <a class="button primary" href={config.returnUrl} target="_top">
      Return to the application
    </a>
  );
  return (
    <>
      <TopBar />
      <main class="narrow">
        {state === 'expired' ? (
          <EmptyPage icon="clock" tone="warn" title="This link has expired" action={returnButton}>
            It has timed out, was revoked or is incomplete. Go back to the application that sent you here and
            open the portal again. Your webhooks are not affected.
          </EmptyPage>
        ) : (
          <EmptyPage icon="key" title="This page needs a link" action={returnButton}>
            A link opens the portal in one tab. Go back to the application that sends your webhooks and open
            it from there.
          </EmptyPage>
        )}
        {listDraftSummaries().map((summary, index) => (
          <Card key={index} title="Your unsaved draft">
            <DescriptionList items={summary} />
            <p class="hint">
              The form restores it if you open a new link in this tab and your browser allows site data.
              Otherwise, copy it from here.
            </p>
          </Card>
        ))}
      </main>
    </>
  );
}
