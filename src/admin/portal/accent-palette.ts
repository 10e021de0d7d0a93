type Rgb = readonly number[];

/** The colours that the page derives from `accentColor`, as CSS custom properties. */
export type AccentPalette = Record<'--accent' | '--accent-hover' | '--on-accent' | '--link', string>;

const BLACK: Rgb = [0, 0, 0];
const WHITE: Rgb = [255, 255, 255];
/** The backgrounds with the least contrast on which the page shows a link. */
const DARKEST_LIGHT_BACKGROUND: Rgb = [0xee, 0xee, 0xee];
const LIGHTEST_DARK_BACKGROUND: Rgb = [0x2c, 0x2c, 0x35];
/** WCAG 2 level AA, for text of normal size. */
const MIN_CONTRAST_RATIO = 4.5;
const MIX_STEP = 0.02;

/** `accentColor` has the form `#rrggbb`. Text in or on each returned colour has at least `MIN_CONTRAST_RATIO`. */
export function buildAccentPalette(accentColor: string): AccentPalette {
  const accent = [...Uint8Array.fromHex(accentColor.slice(1))];
  const hasWhiteText = computeContrastRatio(accent, WHITE) >= MIN_CONTRAST_RATIO;
  const lightLink = mixUntilReadable(accent, BLACK, DARKEST_LIGHT_BACKGROUND);
  const darkLink = mixUntilReadable(accent, WHITE, LIGHTEST_DARK_BACKGROUND);
  return {
    '--accent': accentColor,
    '--accent-hover': formatColor(mixColors(accent, hasWhiteText ? BLACK : WHITE, 0.12)),
    '--on-accent': formatColor(hasWhiteText ? WHITE : BLACK),
    '--link': `light-dark(${formatColor(lightLink)}, ${formatColor(darkLink)})`,
  };
}

function mixUntilReadable(color: Rgb, target: Rgb, background: Rgb): Rgb {
  for (let weight = 0; weight < 1; weight += MIX_STEP) {
    const mixed = mixColors(color, target, weight);
    if (computeContrastRatio(mixed, background) >= MIN_CONTRAST_RATIO) return mixed;
  }
  return target;
}

function mixColors(color: Rgb, target: Rgb, weight: number): Rgb {
  return color.map((channel, index) => Math.round(channel + (target[index]! - channel) * weight));
}

function computeContrastRatio(first: Rgb, second: Rgb): number {
  const ratio = (computeLuminance(first) + 0.05) / (computeLuminance(second) + 0.05);
  return Math.max(ratio, 1 / ratio);
}

function computeLuminance(color: Rgb): number {
  const [red = 0, green = 0, blue = 0] = color
    .map((channel) => channel / 255)
    .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

function formatColor(color: Rgb): string {
  return `#${Uint8Array.from(color).toHex()}`;
}
