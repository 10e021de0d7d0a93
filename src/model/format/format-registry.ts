import type { SignatureScheme } from '../../signing/schemes/scheme.js';
import { createInvalidInputError, quoteText } from '../errors.js';
import { createBuiltInFormats } from './built-in-formats.js';
import { resolveCustomFormat } from './custom-format.js';
import type { ResolvedFormat } from './format.js';

const FORMAT_NAME = /^[a-z\d][\w.-]{0,63}$/i;

export interface FormatOptions {
  readonly formats: Readonly<Record<string, unknown>>;
  readonly defaultFormat: string;
  readonly headerPrefix: string;
  readonly signatureSchemes: readonly SignatureScheme[];
  readonly maxPayloadBytes: number;
}

/** The formats of this process: the built-in ones, then those of the `formats` option. */
export class FormatRegistry {
  /** The format of a new registration that names none. */
  readonly defaultFormat: ResolvedFormat;
  private readonly formatsByName: Map<string, ResolvedFormat>;

  constructor(options: FormatOptions, subject: string) {
    this.formatsByName = new Map(createBuiltInFormats(options).map((format) => [format.name, format]));
    for (const [name, definition] of Object.entries(options.formats)) {
      const formatSubject = `${subject}: the format ${quoteText(name)}`;
      if (!FORMAT_NAME.test(name))
        throw createInvalidInputError(
          `${formatSubject} must have a name of at most 64 letters, digits, dots, dashes and underscores that starts with a letter or digit.`,
        );
      if (this.findIgnoringCase(name))
        throw createInvalidInputError(
          `${formatSubject} has the name of a built-in or earlier format. Choose another name.`,
        );
      this.formatsByName.set(name, resolveCustomFormat(name, definition, options, formatSubject));
    }
    this.defaultFormat = this.parseName(options.defaultFormat, `${subject}: defaultFormat`);
  }

  listFormats(): ResolvedFormat[] {
    return [...this.formatsByName.values()];
  }

  /** Returns `undefined` for a stored name that only another process has. */
  findFormat(name: string): ResolvedFormat | undefined {
    return this.formatsByName.get(name);
  }

  /** Returns the format that a user has named, ignoring letter case and surrounding spaces. */
  parseName(name: string, subject: string): ResolvedFormat {
    const format = this.findIgnoringCase(name.trim());
    if (format) return format;
    throw createInvalidInputError(
      `${subject} ${quoteText(name)} is not known. Use one of ${[...this.formatsByName.keys()].join(', ')}.`,
    );
  }

  private findIgnoringCase(name: string): ResolvedFormat | undefined {
    return this.formatsByName.values().find((format) => format.name.toLowerCase() === name.toLowerCase());
  }
}
