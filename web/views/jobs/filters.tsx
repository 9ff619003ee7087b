import { useEffect, useState } from "preact/hooks";
import { JOB_STATES, type JobState } from "../../../src/protocol/job-states.ts";
import { amendQuery, hrefOf, navigate, type Query } from "../../route.ts";
import { useLive } from "../../use-live.ts";
import { guessName, NAME_FILTERS, type NameFilter, readNames } from "./names.ts";

const FILTERS = Object.keys(NAME_FILTERS) as NameFilter[];

export function Filters({ state, query }: { state?: JobState; query: Query }) {
  const [isUsed, setUsed] = useState(false);
  const { value: names } = useLive(`names ${isUsed}`, async (client) => (isUsed ? readNames(client) : undefined), {
    isFixed: true,
  });
  const apply = (form: HTMLFormElement) =>
    navigate("jobs", Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, `${value}`.trim()])));
  return (
    <form
      class="fields filters"
      aria-label="Filters"
      onSubmit={(event) => {
        event.preventDefault();
        apply(event.currentTarget);
      }}
    >
      <label>
        State
        <select name="state" value={state ?? ""} onChange={({ currentTarget: { form } }) => form && apply(form)}>
          <option value="">any</option>
          {JOB_STATES.map((each) => (
            <option key={each}>{each}</option>
          ))}
        </select>
      </label>
      {FILTERS.map((name) => (
        <label key={name} for={`filter-${name}`}>
          {NAME_FILTERS[name]}
          <TextFilter name={name} applied={query[name] ?? ""} onFocus={() => setUsed(true)} />
        </label>
      ))}
      <button type="submit">Filter</button>
      {FILTERS.map((name) => (
        <datalist key={name} id={`names-${name}`}>
          {names?.[name].map((each) => (
            <option key={each} value={each} />
          ))}
        </datalist>
      ))}
    </form>
  );
}

/** Follows the URL, and keeps what is being typed when the page is redrawn around it. */
function TextFilter({ name, applied, onFocus }: { name: string; applied: string; onFocus(): void }) {
  const [text, setText] = useState(applied);
  useEffect(() => setText(applied), [applied]);
  return (
    <input
      id={`filter-${name}`}
      name={name}
      list={`names-${name}`}
      placeholder="any"
      autocapitalize="off"
      autocomplete="off"
      value={text}
      onFocus={onFocus}
      onInput={(event) => setText(event.currentTarget.value)}
    />
  );
}

/** For when no job matches. It corrects the names that it is sure of, and offers others. */
export function NameHelp({ query }: { query: Query }) {
  const { value: known } = useLive("names", readNames, { isFixed: true });
  const guesses = FILTERS.flatMap((filter) => {
    const typed = query[filter];
    return typed && known && !known[filter].includes(typed)
      ? { filter, typed, ...guessName(typed, known[filter]) }
      : [];
  });
  const corrections = Object.fromEntries(
    guesses.filter(({ isSure }) => isSure).map(({ filter, names }) => [filter, names[0]]),
  );
  useEffect(() => {
    if (Object.keys(corrections).length > 0) amendQuery(corrections);
  }, [JSON.stringify(corrections)]);
  return (
    <>
      {guesses
        .filter(({ isSure, names }) => !isSure && names.length > 0)
        .map(({ filter, typed, names }) => (
          <p key={filter} class="note tools">
            For {typed}, did you mean:
            {names.map((name) => (
              <a key={name} href={hrefOf("jobs", { ...query, [filter]: name })}>
                {name}
              </a>
            ))}
          </p>
        ))}
    </>
  );
}
