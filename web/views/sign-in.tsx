import { ActionForm, Commands, useAction } from "../parts/actions.tsx";
import { Problem } from "../parts/layout.tsx";
import { type Login, signInWithToken } from "../session.ts";

export function SignIn({ problem, onSignedIn }: { problem?: string; onSignedIn(login: Login): void }) {
  const action = useAction();
  return (
    <main class="sign-in panel">
      <h1 class="brand">
        <img src="/icon.svg" alt="" /> Sign in to labq
      </h1>
      <Problem message={action.problem ?? problem} />
      <p>Run this, and open the link that it prints.</p>
      <Commands lines={["labq dashboard"]} />
      <ActionForm action={action} label="Sign in" work={(field) => signInWithToken(field("token")).then(onSignedIn)}>
        <label class="grows">
          Or paste a token
          <input name="token" type="password" autocomplete="off" required />
        </label>
      </ActionForm>
    </main>
  );
}
