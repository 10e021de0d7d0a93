// scripts/build.js generates the implementation from package.json.
export declare const PACKAGE_NAME: string;
export declare const PACKAGE_VERSION: string;
