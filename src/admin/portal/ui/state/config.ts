import type { PageConfig } from '../../page-config.js';

export const rootElement: HTMLElement = document.getElementById('portal')!;

export const config = JSON.parse(rootElement.dataset.config!) as PageConfig;

/** Sets the colours through the CSS object model, because the content security policy blocks inline styles. */
export function applyPalette(): void {
  for (const [name, value] of Object.entries(config.palette ?? {}))
    document.documentElement.style.setProperty(name, value);
}
