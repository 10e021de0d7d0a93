import { hash } from 'node:crypto';
import { PORTAL_ASSETS } from '../../generated/portal-assets.js';
import type { PageConfig } from './page-config.js';

/** One of the portal's bundled assets. */
export interface PageFile {
  readonly type: string;
  readonly text: string;
  /** A content hash for the asset's URL, so that browsers can cache it permanently. */
  readonly version: string;
}

const CONTENT_TYPES = {
  'portal.js': 'text/javascript',
  'portal.css': 'text/css',
  'icon.svg': 'image/svg+xml',
};

export type PageFiles = ReadonlyMap<string, PageFile>;

export function readPageFiles(): PageFiles {
  return new Map(
    Object.entries(CONTENT_TYPES).map(([name, type]) => {
      const text = PORTAL_ASSETS[name]!;
      return [name, { type, text, version: hash('sha256', text).slice(0, 12) }];
    }),
  );
}

/** `assetDirectory` is a relative path, so that the page works under any prefix, including one that a proxy adds. */
export function renderPageHtml(files: PageFiles, assetDirectory: string, config: PageConfig): string {
  const url = (name: keyof typeof CONTENT_TYPES): string =>
    `${assetDirectory}/${name}?v=${files.get(name)!.version}`;
  return `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <meta name="robots" content="noindex">
    <title>${escapeHtml(config.title)}</title>
    <link rel="icon" href="${url('icon.svg')}">
    <link rel="stylesheet" href="${url('portal.css')}">
    <script type="module" src="${url('portal.js')}"></script>
  </head>
  <body>
    <noscript>This page needs JavaScript.</noscript>
    <div id="portal" data-config="${escapeHtml(JSON.stringify(config))}"></div>
  </body>
</html>
`;
}

function escapeHtml(text: string): string {
  return text.replaceAll(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}
