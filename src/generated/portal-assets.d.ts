// scripts/build.js generates the implementation from src/admin/portal/ui.

/** The contents of each of the portal's bundled files, by file name. */
export declare const PORTAL_ASSETS: Readonly<Record<string, string>>;
