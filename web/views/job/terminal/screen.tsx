import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import { useEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../../../src/protocol/format.ts";
import { useSession } from "../../../session.ts";
import { BACKGROUND, CONTRAST_MIN, cssOf, FOREGROUND, NAMED_COLORS } from "../palette.ts";
import { divertInlineStyles } from "./inline-styles.ts";
import { type ShellAddress, visitShell } from "./shell.ts";

/** Each new size is a billed message, and makes the shell redraw its line. */
const RESIZE_SETTLE_MS = 150;
const COLORS = { ...NAMED_COLORS, foreground: FOREGROUND, background: BACKGROUND };
const THEME = Object.fromEntries(Object.entries(COLORS).map(([name, color]) => [name, cssOf(color)]));

export function TerminalScreen({ address }: { address: ShellAddress }) {
  const { client } = useSession();
  const holder = useRef<HTMLDivElement>(null);
  const [status, setStatus] = useState("Connecting");
  useEffect(() => {
    const element = holder.current;
    if (!element) return;
    const removeStyles = divertInlineStyles();
    const terminal = new Terminal({
      fontFamily: getComputedStyle(element).fontFamily,
      fontSize: 13,
      scrollback: 10_000,
      theme: THEME,
      minimumContrastRatio: CONTRAST_MIN,
      // A program's hyperlinks stay text, as in the log.
      linkHandler: { activate() {} },
    });
    const fitter = new FitAddon();
    terminal.loadAddon(fitter);
    terminal.open(element);
    fitter.fit();
    terminal.focus();
    // Tab belongs to the shell, so the keyboard needs another way out.
    terminal.attachCustomKeyEventHandler(({ key, shiftKey }) => !(key === "Tab" && shiftKey));
    let settling: ReturnType<typeof setTimeout> | undefined;
    const observer = new ResizeObserver(() => {
      clearTimeout(settling);
      settling = setTimeout(() => element.clientWidth > 0 && fitter.fit(), RESIZE_SETTLE_MS);
    });
    observer.observe(element);

    const visit = visitShell(client, address, terminal, setStatus);
    const hangUp = () => visit.hangUp();
    addEventListener("pagehide", hangUp);
    visit.run().then(
      (code) => setStatus(code === null ? "Closed" : `The shell exited with code ${code}`),
      (error: unknown) => setStatus(`Closed: ${messageOf(error)}`),
    );
    return () => {
      hangUp();
      removeEventListener("pagehide", hangUp);
      observer.disconnect();
      clearTimeout(settling);
      terminal.dispose();
      removeStyles();
    };
  }, []);
  return (
    <>
      <div class="terminal-frame" style={{ background: THEME.background }}>
        <div class="terminal-holder" ref={holder} />
      </div>
      <p class="quiet" role="status">
        {status}
      </p>
    </>
  );
}
