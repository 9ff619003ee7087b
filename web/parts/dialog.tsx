import { type ComponentChildren, createContext } from "preact";
import { useContext, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { ActionForm, type Field, useAction } from "./actions.tsx";
import { Problem } from "./layout.tsx";

const OpenContext = createContext<(dialog: ComponentChildren) => void>(() => {});

/** Holds the open dialog of a page. The dialog keeps the values that it opened with, whatever becomes of its button. */
export function Dialogs({ children }: { children: ComponentChildren }) {
  const [dialog, open] = useState<ComponentChildren>(null);
  return (
    <OpenContext.Provider value={open}>
      {children}
      {dialog}
    </OpenContext.Provider>
  );
}

export function DialogButton({ dialog, children }: { dialog: ComponentChildren; children: ComponentChildren }) {
  const open = useContext(OpenContext);
  return (
    <button type="button" aria-haspopup="dialog" onClick={({ detail: clicks }) => clicks <= 1 && open(dialog)}>
      {children}
    </button>
  );
}

interface FormDialogProps {
  title: string;
  /** Of the button that submits it. */
  label: string;
  work(field: Field): Promise<unknown>;
  children: ComponentChildren;
}

export function FormDialog({ title, label, work, children }: FormDialogProps) {
  const [open, action, titleId] = [useContext(OpenContext), useAction(), useId()];
  const dialog = useRef<HTMLDialogElement>(null);
  const close = () => dialog.current?.close();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} class="panel" aria-labelledby={titleId} onClose={() => open(null)}>
      <h2 id={titleId}>{title}</h2>
      <ActionForm action={action} label={label} work={(field) => work(field).then(close)}>
        {children}
        <Problem message={action.problem} />
        <hr />
        {/* It can open under the pointer, in time for the second half of a double click. */}
        <button type="button" onClick={({ detail: clicks }) => clicks <= 1 && close()}>
          Cancel
        </button>
      </ActionForm>
    </dialog>
  );
}
