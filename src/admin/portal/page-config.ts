import type { AccentPalette } from './accent-palette.js';

/** The settings that the server embeds in the page's HTML. They are public, and the same for every tenant. */
export interface PageConfig {
  title: string;
  logo: string | undefined;
  returnUrl: string | undefined;
  palette: AccentPalette | undefined;
  /** The module's `timeoutMs`, which is the maximum for an endpoint. */
  maxTimeoutMs: number;
  /** Whether the admin module has `pull`, without which a pull endpoint could not be used over HTTP. */
  hasPullRoutes: boolean;
}
