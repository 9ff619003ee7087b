import { useState } from "preact/hooks";
import type { AnswerOf, RequestOf } from "../../../src/protocol/endpoints.ts";
import { useSession } from "../../session.ts";
import { useLive } from "../../use-live.ts";

interface NewToken {
  /** The token that was last asked for, until it is revoked or dismissed. */
  made: AnswerOf<"createToken"> | undefined;
  make(body: RequestOf<"createToken">["body"]): Promise<void>;
  dismiss(): void;
}

export function useNewToken(): NewToken {
  const { client } = useSession();
  const [made, setMade] = useState<NewToken["made"]>(undefined);
  const { value: isRevoked } = useLive(
    made?.id ?? "",
    async () => made && !(await client.call("listTokens")).tokens.some(({ id }) => id === made.id),
  );
  const dismiss = () => setMade(undefined);
  const make: NewToken["make"] = async (body) => {
    // If this request is refused, the earlier token must not stay on show as if it were the new one.
    dismiss();
    setMade(await client.call("createToken", { body }));
  };
  return { made: isRevoked ? undefined : made, make, dismiss };
}
