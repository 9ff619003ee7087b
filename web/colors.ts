/** White text on each colour has a contrast of 4.5 or more, and each is visible on both the light and the dark page. */
const PALETTE = ["#3b6fdc", "#0f8577", "#b85c14", "#8a55d4", "#c2417c", "#56801a", "#566587", "#96701a", "#c5453a"];
export const NEUTRAL_COLOR = "#78818f";

/** It follows from the name alone, so it is the same in every browser. Two people can have the same. */
export function colorOf(person: string): string {
  const hash = [...person].reduce((sum, letter) => (sum * 31 + (letter.codePointAt(0) ?? 0)) % 1_000_003, 0);
  return PALETTE[hash % PALETTE.length] ?? NEUTRAL_COLOR;
}

/**
 * A different colour for each person: their own, unless somebody earlier in the alphabet has it.
 * People beyond the palette's size are left out.
 */
export function distinctColorsOf(people: string[]): Map<string, string> {
  const shown = people.slice(0, PALETTE.length);
  const sorted = shown.toSorted();
  const unused = PALETTE.filter((color) => !shown.some((person) => colorOf(person) === color));
  const displaced = sorted.filter((person) => sorted.find((each) => colorOf(each) === colorOf(person)) !== person);
  return new Map(shown.map((person) => [person, unused[displaced.indexOf(person)] ?? colorOf(person)]));
}
