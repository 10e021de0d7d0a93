import { render } from 'preact';
import { App } from './app.js';
import { handleGuardedMouseDown } from './state/click-guard.js';
import { applyPalette, rootElement } from './state/config.js';
import { handleBeforeUnload } from './state/drafts.js';
import { handleNewTabClick, link, synchronizeLink } from './state/link.js';
import { updateRoute } from './state/route.js';
import { updatePosition } from './state/view-state.js';

function handleLocationChange(event?: HashChangeEvent): void {
  // A new history entry has no state until `synchronizeLink` marks it.
  if (event) updatePosition(new URL(event.oldURL).hash, history.state !== null);
  synchronizeLink();
  updateRoute(event?.oldURL);
}

// The browser would restore the scroll position before the view has loaded its data.
history.scrollRestoration = 'manual';
applyPalette();
handleLocationChange();
addEventListener('hashchange', handleLocationChange);
// The back/forward cache can restore this document after another link has been opened in the tab.
addEventListener('pageshow', synchronizeLink);
addEventListener('beforeunload', (event) => {
  if (link.value.state === 'open') handleBeforeUnload(event);
});
addEventListener('click', handleNewTabClick);
addEventListener('auxclick', handleNewTabClick);
addEventListener('mousedown', handleGuardedMouseDown);
render(<App />, rootElement);
