// The colours of the log and the terminal. Both are dark in either scheme, since programs choose their colours for that.

export type Rgb = number[];

export const FOREGROUND = [211, 217, 227];
export const BACKGROUND = [11, 14, 19];
export const NAMED_COLORS: Record<string, Rgb> = {
  black: [24, 28, 36],
  red: [244, 123, 118],
  green: [111, 208, 140],
  yellow: [229, 192, 107],
  blue: [122, 171, 247],
  magenta: [207, 155, 245],
  cyan: [95, 202, 214],
  white: [238, 241, 246],
};
/** WCAG's least for small text. */
export const CONTRAST_MIN = 4.5;

export function cssOf(color: Rgb): string {
  return `rgb(${color.join(",")})`;
}

/** The colour, moved towards black or white until it can be read on that background. */
export function readableOn(background: Rgb, color: Rgb): Rgb {
  const goal = contrastOf([0, 0, 0], background) > contrastOf([255, 255, 255], background) ? 0 : 255;
  for (let tenths = 0; ; tenths++) {
    const mixed = color.map((part) => Math.round(part + ((goal - part) * tenths) / 10));
    if (tenths === 10 || contrastOf(mixed, background) >= CONTRAST_MIN) return mixed;
  }
}

function contrastOf(one: Rgb, other: Rgb): number {
  const ratio = (luminanceOf(one) + 0.05) / (luminanceOf(other) + 0.05);
  return Math.max(ratio, 1 / ratio);
}

function luminanceOf(color: Rgb): number {
  const linear = (part: number) => (part <= 10 ? part / 3294.6 : ((part / 255 + 0.055) / 1.055) ** 2.4);
  const [red = 0, green = 0, blue = 0] = color.map(linear);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}
