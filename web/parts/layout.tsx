import type { ComponentChildren } from "preact";
import type { Live } from "../use-live.ts";

export function Panel({
  title,
  tools,
  children,
}: {
  title: string;
  tools?: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <section class="panel" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {tools}
      </header>
      {children}
    </section>
  );
}

/** A column is its heading, or its heading and a class. */
export function Table({ columns, children }: { columns: (string | [string, string])[]; children: ComponentChildren }) {
  return (
    <div class="scrolls">
      <table>
        <thead>
          <tr>
            {columns.map((column) => {
              const [heading, className] = typeof column === "string" ? [column] : column;
              return (
                <th key={heading} scope="col" class={className}>
                  {heading}
                </th>
              );
            })}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

export function Problem({ message }: { message: string | undefined }) {
  return message ? (
    <p class="note bad" role="alert">
      {message}
    </p>
  ) : null;
}

/** Keeps showing the last value when a later read fails. */
export function Loaded<T>({ live, children }: { live: Live<T>; children: (value: T) => ComponentChildren }) {
  return (
    <>
      <Problem message={live.error} />
      {live.value === undefined ? !live.error && <p class="empty">Loading…</p> : children(live.value)}
    </>
  );
}
