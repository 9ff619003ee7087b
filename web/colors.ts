/** Each carries white text at a contrast of 4.5 or more, and shows on both the light and the dark page. */
const PALETTE = ["#3b6fdc", "#0f8577", "#b85c14", "#8a55d4", "#c2417c", "#56801a", "#1b7ea6", "#96701a", "#c5453a"];
export const PEOPLE_COLORS = PALETTE.length;
export const NEUTRAL_COLOR = "#78818f";

const colors = new Map<string, string>();

/** Given in order of appearance, since a hash would give two of any five people the same one. */
export function colorOf(person: string): string {
  const color = colors.get(person) ?? PALETTE[colors.size % PALETTE.length] ?? NEUTRAL_COLOR;
  colors.set(person, color);
  return color;
}
