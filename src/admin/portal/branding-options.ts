import { createInvalidInputError } from '../../model/errors.js';
import { Field, type Transformer } from '../../model/field.decorator.js';
import { combineDecorators, IsOptionalNonNull, ValidateWith } from '../../model/validation.js';

const MAX_TITLE_LENGTH = 100;
const MAX_LOGO_LENGTH = 65_536;
/** A host and port that a content security policy accepts. It excludes the separators of directives and sources. */
const CSP_HOST = /^(?:\*\.)?[a-z\d-]+(?:\.[a-z\d-]+)*(?::\d+)?$/;

/** The portal's appearance, and how it is embedded in the application. */
export interface PortalBranding {
  /** The name in the top bar and the tab. Default: `Webhooks`. */
  title?: string | undefined;
  /** An image, as a data URL or an HTTPS URL. */
  logo?: string | undefined;
  /** The colour of buttons and links, like `#0a7d55`. The page adjusts text colours to keep their contrast. */
  accentColor?: string | undefined;
  /** The target of a link back to the application: an http or https URL, or a path that starts with `/`. */
  returnUrl?: string | undefined;
  /** The other origins that may show the portal in a frame, like `https://app.example.com` or `https://*.example.com`. */
  frameAncestors?: readonly string[] | undefined;
}

/** An optional string that `normalize` accepts after trimming. `normalize` returns a falsy value to reject it. */
function IsText(normalize: (text: string) => string | false | undefined, rule: string): PropertyDecorator {
  const transform: Transformer = (value, subject) => {
    const normalized = typeof value === 'string' && normalize(value.trim());
    if (normalized) return normalized;
    throw createInvalidInputError(`${subject} ${rule}.`);
  };
  return combineDecorators(IsOptionalNonNull(), ValidateWith(Boolean, rule), Field({ transform }));
}

export class PortalBrandingDto {
  @IsText(
    (text) => text.length <= MAX_TITLE_LENGTH && text,
    `must be a string of at most ${MAX_TITLE_LENGTH} characters`,
  )
  title?: string;

  @IsText(
    normalizeLogo,
    `must be an https URL or a data:image/ URL, of at most ${MAX_LOGO_LENGTH} characters`,
  )
  logo?: string;

  @IsText(normalizeColor, 'must be a hexadecimal colour with 3 or 6 digits, like "#0a7d55"')
  accentColor?: string;

  @IsText(normalizeReturnUrl, 'must be an http or https URL, or a path that starts with "/"')
  returnUrl?: string;

  @ValidateWith(Array.isArray, 'must be an array of origins')
  @Field({ transform: parseFrameAncestors })
  frameAncestors: readonly string[] = [];
}

function normalizeLogo(text: string): string | false {
  if (text.length > MAX_LOGO_LENGTH) return false;
  // An unencoded "#", as in an SVG's colours, would start the URL's fragment and truncate the image.
  if (/^data:image\/[^,]+,./is.test(text)) return text.replaceAll('#', '%23');
  const url = URL.parse(text);
  return url?.protocol === 'https:' && CSP_HOST.test(url.host) && !url.username && !url.password && url.href;
}

function normalizeColor(text: string): string | undefined {
  const digits = /^#?([\da-f]{3}|[\da-f]{6})$/.exec(text.toLowerCase())?.[1];
  return digits && `#${digits.length === 3 ? digits.replaceAll(/./g, '$&$&') : digits}`;
}

function normalizeReturnUrl(text: string): string | false {
  if (/^\/(?![/\\])\S*$/.test(text)) return text;
  const url = URL.parse(text);
  return url !== null && /^https?:$/.test(url.protocol) && url.href;
}

/** Also accepts one string of origins that commas or spaces separate, as an environment variable has them. */
function parseFrameAncestors(value: unknown, subject: string): unknown {
  const entries: unknown = typeof value === 'string' ? value.split(/[\s,]+/).filter(Boolean) : value;
  if (!Array.isArray(entries)) return entries;
  return entries.map((entry: unknown, index) => {
    const url = typeof entry === 'string' ? URL.parse(entry.trim()) : null;
    if (url && /^https?:$/.test(url.protocol) && CSP_HOST.test(url.host) && url.href === `${url.origin}/`)
      return url.origin;
    throw createInvalidInputError(
      `${subject}[${index}] must be an origin with no path, like https://app.example.com or https://*.example.com.`,
    );
  });
}
