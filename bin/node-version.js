export const LEAST = [22, 19];

export function isNewEnough() {
  const [major, minor] = process.versions.node.split(".").map(Number);
  return major > LEAST[0] || (major === LEAST[0] && minor >= LEAST[1]);
}
