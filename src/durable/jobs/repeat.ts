import { dequal } from "dequal/lite";
import type { JobSpec } from "../../protocol/job-spec.ts";

/** Whether a spec that reuses a key asks for the same job as the earlier spec. */
export function isRepeatOf(earlier: JobSpec, spec: JobSpec): boolean {
  // A 0.1.0 client's archive has no file times, so its `code` is the hash of the contents.
  const contentsOf = ({ code, codeContents }: JobSpec) => code && (codeContents ?? code);
  // Older clients send neither `codeContents` nor `cpusRequested`. The same contents may come from any commit.
  const uncompared = { code: null, codeContents: null, cpusRequested: null, git: null };
  const hasSameCode = earlier.code === spec.code || contentsOf(earlier) === contentsOf(spec);
  return hasSameCode && dequal({ ...earlier, ...uncompared }, { ...spec, ...uncompared });
}
