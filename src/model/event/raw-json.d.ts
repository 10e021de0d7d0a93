// Node.js has these functions, but the library files of TypeScript 6, which ts-jest uses, do not declare them.
interface JSON {
  rawJSON(text: string): { readonly rawJSON: string };
  isRawJSON(value: unknown): value is { readonly rawJSON: string };
}
