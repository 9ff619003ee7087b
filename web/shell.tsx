import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Connection, Feed } from "./feed.ts";
import { lazy } from "./parts/lazy.tsx";
import { keepPlaces } from "./place.ts";
import { hrefOf, type Query, useRoute } from "./route.ts";
import { type Login, SessionContext } from "./session.ts";
import { clientFor } from "./transport.ts";
import { AdminView } from "./views/admin/admin.tsx";
import { DatasetsView } from "./views/data.tsx";
import { JobPage } from "./views/job/job.tsx";
import { JobsView } from "./views/jobs/jobs.tsx";
import { LabView } from "./views/lab/lab.tsx";
import { SetPage } from "./views/set/set.tsx";

const UsageView = lazy(async () => (await import("./views/usage.tsx")).UsageView);

const TABS = { "": "Lab", jobs: "Jobs", data: "Data", usage: "Usage", admin: "Admin" };
const TABS_HIDDEN_FROM: Record<string, string[]> = { user: ["admin"], viewer: ["admin", "data"] };
const CONNECTION_WORDS = { connecting: "Connecting", live: "Live", disconnected: "Disconnected" };

export function Shell({ login, onSignedOut }: { login: Login; onSignedOut(why?: string): void }) {
  const session = useMemo(() => ({ ...login, client: clientFor(login.token), feed: new Feed() }), [login]);
  const [connection, onConnection] = useState<Connection>("connecting");
  useEffect(() => {
    const controller = new AbortController();
    void session.feed.follow(session.client, { onConnection, onSignedOut }, controller.signal);
    keepPlaces(controller.signal);
    return () => controller.abort();
  }, [session]);

  const { path, query } = useRoute();
  const tabs = Object.entries(TABS).filter(([tab]) => !TABS_HIDDEN_FROM[login.role]?.includes(tab));
  const [tab, title = "Not found"] = tabs.find(([tab]) => tab === (path[0] === "sets" ? "jobs" : path[0])) ?? [];
  const main = useRef<HTMLElement>(null);
  useEffect(() => {
    document.title = `${path[2] ? `Set ${path[2]}` : path[1] ? `Job ${path[1]}` : title} · labq`;
    // Following a link removes it from the page, which loses the keyboard focus.
    if (document.activeElement === document.body) main.current?.focus({ preventScroll: true });
  }, [path.join("/")]);

  return (
    <SessionContext.Provider value={session}>
      <header class="top">
        <span class="brand">
          <img src="/icon.svg" alt="" /> labq
        </span>
        <nav aria-label="Views">
          {tabs.map(([each, label]) => (
            <a key={each} href={hrefOf(each)} aria-current={each === tab ? "page" : undefined}>
              {label}
            </a>
          ))}
        </nav>
        <span class={`connection ${connection}`} role="status">
          {CONNECTION_WORDS[connection]}
        </span>
        <span class="who quiet clip" title={login.role}>
          {login.name}
        </span>
        <button type="button" class="plain" onClick={() => onSignedOut()}>
          Sign out
        </button>
      </header>
      {connection === "disconnected" && (
        <p class="outage" role="alert">
          The scheduler cannot be reached, so this page may be out of date. It will reconnect by itself.
        </p>
      )}
      <main ref={main} tabIndex={-1}>
        <Page tab={tab} path={path} query={query} />
      </main>
    </SessionContext.Provider>
  );
}

function Page({ tab, path: [kind, id, name = ""], query }: { tab?: string; path: string[]; query: Query }) {
  if (kind === "sets" && id && name) return <SetPage key={`${id}/${name}`} queue={id} name={name} query={query} />;
  if (tab === "data") return <DatasetsView query={query} />;
  if (tab === "") return <LabView />;
  if (tab === "jobs") return id ? <JobPage key={id} id={Number(id)} query={query} /> : <JobsView query={query} />;
  if (tab === "usage") return <UsageView query={query} />;
  if (tab === "admin") return <AdminView />;
  return <p class="empty">There is no such page, or your role may not see it.</p>;
}
