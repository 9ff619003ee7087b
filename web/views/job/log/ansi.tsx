import Anser from "anser";
import { BACKGROUND, cssOf, FOREGROUND, NAMED_COLORS, type Rgb, readableOn } from "../palette.ts";

/** `sought` has one group, around all of it. */
export function AnsiText({ text, sought }: { text: string; sought?: RegExp }) {
  const marked = (content: string) =>
    sought ? content.split(sought).map((part, index) => (index % 2 ? <mark key={index}>{part}</mark> : part)) : content;
  const named = Anser.ansiToJson(text, { use_classes: true });
  const exact = Anser.ansiToJson(text);
  return (
    <>
      {named.map(({ content, fg, bg, decorations }, index) => {
        if (content === "" || !(fg || bg || decorations.length > 0)) return marked(content);
        const background = colorOf(bg, exact[index]?.bg);
        const color = readableOn(background ?? BACKGROUND, colorOf(fg, exact[index]?.fg) ?? FOREGROUND);
        const style = { color: cssOf(color), background: background && cssOf(background) };
        return (
          <span key={index} class={decorations.map((each) => `ansi-${each}`).join(" ")} style={style}>
            {marked(content)}
          </span>
        );
      })}
    </>
  );
}

function colorOf(name: string | null, rgb = ""): Rgb | undefined {
  if (!name) return undefined;
  return NAMED_COLORS[name.replace(/^ansi-(bright-)?/, "")] ?? rgb.split(",").map(Number);
}
