import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { sleep } from "../../src/client/backoff.ts";
import { messageOf } from "../../src/protocol/format.ts";

const DOUBLE_PRESS_MS = 600;

export interface Action {
  isBusy: boolean;
  problem: string | undefined;
  run(work: () => Promise<unknown>): Promise<void>;
}

/** Runs a button's request. The page learns of the result through the feed, as with anybody else's change. */
export function useAction(): Action {
  const [isBusy, setBusy] = useState(false);
  const [problem, setProblem] = useState<string | undefined>(undefined);
  const run = async (work: () => Promise<unknown>) => {
    if (isBusy) return;
    setBusy(true);
    setProblem(undefined);
    await work().catch((error: unknown) => setProblem(messageOf(error)));
    setBusy(false);
  };
  return { isBusy, problem, run };
}

interface ButtonProps {
  action: Action;
  work(): Promise<unknown>;
  /** A confirmation to ask for first, if the action cannot be undone. A function can look up what is at stake. */
  question?: string | (() => Promise<string>);
  children: ComponentChildren;
}

/**
 * Its work often puts another button in its place, which the second half of a double press must not reach. So it ignores
 * what the browser counts as a second click, and its action stays busy for a moment, which covers taps and keys too.
 */
export function ActionButton({ action, work, question, children }: ButtonProps) {
  const press = async () => {
    if (question && !confirm(typeof question === "string" ? question : await question())) return;
    await Promise.all([work(), sleep(DOUBLE_PRESS_MS)]);
  };
  return (
    <button
      type="button"
      class={question ? "danger" : undefined}
      aria-disabled={action.isBusy}
      onClick={({ detail: clicks }) => clicks <= 1 && action.run(press)}
    >
      {children}
    </button>
  );
}

/** Reads a form's field by its name, without the spaces around it. */
export type Field = (name: string) => string;

interface FormProps {
  action: Action;
  label: string;
  work(field: Field): Promise<unknown>;
  children: ComponentChildren;
}

export function ActionForm({ action, label, work, children }: FormProps) {
  return (
    <form
      class="fields"
      aria-label={label}
      onSubmit={(event) => {
        event.preventDefault();
        const form = event.currentTarget;
        const data = new FormData(form);
        void action.run(() => work((name) => `${data.get(name) ?? ""}`.trim()).then(() => form.reset()));
      }}
    >
      {children}
      <button type="submit" class="primary" aria-disabled={action.isBusy}>
        {label}
      </button>
    </form>
  );
}

export function Commands({ lines }: { lines: string[] }) {
  const text = lines.join("\n");
  const [last, setLast] = useState({ text: "", outcome: "" });
  const copy = () =>
    navigator.clipboard.writeText(text).then(
      () => setLast({ text, outcome: "Copied" }),
      () => setLast({ text, outcome: "Copy it by hand" }),
    );
  return (
    <div class="commands">
      <pre>{text}</pre>
      {isSecureContext && (
        <button type="button" onClick={copy}>
          {last.text === text ? last.outcome : "Copy"}
        </button>
      )}
    </div>
  );
}
