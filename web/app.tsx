import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../src/protocol/format.ts";
import { signInCodeIn } from "../src/protocol/sign-in.ts";
import { rememberDestination, takeDestination } from "./destination.ts";
import { forgetLogin, type Login, savedLogin, signInWithCode, signOut } from "./session.ts";
import { Shell } from "./shell.tsx";
import { SignIn } from "./views/sign-in.tsx";

type State = { login: Login | null; problem?: string } | "signing in";

export function App() {
  const [state, setState] = useState<State>(signInCodeIn(location.hash) ? "signing in" : { login: savedLogin() });
  useEffect(() => {
    const onAddress = async (event?: HashChangeEvent) => {
      const code = signInCodeIn(location.hash);
      if (!code) return void (savedLogin() ?? rememberDestination());
      const before = event && new URL(event.oldURL).hash;
      history.replaceState(null, "", takeDestination() ?? (before || "#/"));
      setState("signing in");
      try {
        setState({ login: await signInWithCode(code) });
      } catch (error) {
        // Opening a link a second time must not sign anybody out.
        const login = savedLogin();
        if (!login) rememberDestination();
        setState({ login, problem: `That link did not sign you in: ${messageOf(error)}.` });
      }
    };
    // All of a browser's tabs have one session, so a tab follows when another signs in or out.
    const onStorage = () => {
      const login = savedLogin();
      setState((last) => (last === "signing in" || last.login?.token === login?.token ? last : { login }));
    };
    void onAddress();
    addEventListener("hashchange", onAddress);
    addEventListener("storage", onStorage);
    return () => {
      removeEventListener("hashchange", onAddress);
      removeEventListener("storage", onStorage);
    };
  }, []);

  if (state === "signing in") return <p class="empty">Signing in…</p>;
  const { login, problem } = state;
  if (!login) {
    const onSignedIn = (login: Login) => {
      takeDestination();
      setState({ login });
    };
    return <SignIn problem={problem} onSignedIn={onSignedIn} />;
  }

  const leave = async () => {
    setState({ login: null });
    await signOut(login).catch((error: unknown) => {
      const problem = `This browser has forgotten its session, but could not end it: ${messageOf(error)}.`;
      setState((last) => (last === "signing in" || last.login ? last : { login: null, problem }));
    });
  };
  const onRefused = (why: string) => {
    forgetLogin(login);
    const newer = savedLogin();
    if (!newer) rememberDestination();
    setState(newer ? { login: newer } : { login: null, problem: why });
  };
  return (
    <>
      {problem && (
        <p class="note warning facts banner" role="alert">
          {problem} You are still signed in as {login.name}.
          <button type="button" onClick={() => setState({ login })}>
            Dismiss
          </button>
        </p>
      )}
      <Shell key={login.token} login={login} onSignedOut={(why) => (why === undefined ? leave() : onRefused(why))} />
    </>
  );
}
