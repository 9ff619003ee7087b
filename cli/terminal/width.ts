// The bundle loads string-width, which is slow to start, only when this name is first used.
export { default as stringWidth } from "string-width";
