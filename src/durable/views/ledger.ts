// The ledger's entries as a listing shows them: live jobs as they are now, and ready ones with why they wait.

import { isoTime } from "../../protocol/format.ts";
import type { LedgerPage, Task } from "../../protocol/slurm/ledger.ts";
import { Explainer } from "../../scheduling/explain/explain.ts";
import type { Group } from "../../scheduling/model/backlog.ts";
import { hostOf } from "../../scheduling/model/worker.ts";
import type { Parts } from "../state/cluster.ts";
import { type Entry, ledgerEntryOf, lineNumberOf, type StoredSubmission } from "../storage/ledger-entries.ts";

/** Explaining a line reads its first job and weighs every worker. Jobs in later lines get no reason. */
const LINES_EXPLAINED_MAX = 20;

type Needed = Parts<"scheduling" | "step">;

/** Gathers one answer, within one step. */
export class LedgerViewer {
  readonly #cluster: Needed;
  readonly #hasSteps: boolean;
  readonly #explainer: Explainer;
  readonly #submissions = new Map<StoredSubmission, number>();
  readonly #tasks: Task[] = [];
  readonly #reasons = new Map<number, string | undefined>();
  #lines: Map<number, Group> | undefined;

  constructor(cluster: Needed, hasSteps: boolean) {
    this.#cluster = cluster;
    this.#hasSteps = hasSteps;
    this.#explainer = new Explainer(cluster.scheduling, cluster.step.nowMs, () => undefined);
  }

  /** Leaves out a job with another name than the wanted one. Returns the characters that it adds beyond its entry. */
  add(submission: StoredSubmission, entry: Entry, wantedName: string | undefined): number {
    const live = this.#cluster.scheduling.liveJobs.get(entry.id);
    const { line, notBeforeMs, startedAtMs, finishedAtMs, ...fields } = live ? ledgerEntryOf(live, 0, null) : entry;
    const task: Task = fields;
    if (wantedName !== undefined && (task.name ?? submission.name) !== wantedName) return 0;
    if (notBeforeMs !== undefined) task.notBefore = isoTime(notBeforeMs);
    if (startedAtMs !== undefined) task.startedAt = isoTime(startedAtMs);
    if (finishedAtMs !== undefined) task.finishedAt = isoTime(finishedAtMs);
    task.submission = this.#submissions.get(submission) ?? this.#submissions.size;
    this.#submissions.set(submission, task.submission);
    if (line !== undefined) task.reason = this.#reasonOfLine(line);
    if (!this.#hasSteps) task.steps = undefined;
    this.#tasks.push(task);
    return live ? JSON.stringify(task).length : 0;
  }

  finish(): Pick<LedgerPage, "submissions" | "tasks" | "hosts"> {
    const submissions = [...this.#submissions.keys()].map(({ submittedAtMs, ...submission }) => ({
      ...submission,
      submittedAt: isoTime(submittedAtMs),
    }));
    const named = new Set([
      ...submissions.flatMap(({ onlyWorkers = [], excludeWorkers = [] }) => [...onlyWorkers, ...excludeWorkers]),
      ...this.#tasks.flatMap(({ workers = [] }) => workers),
    ]);
    const records = [...this.#cluster.scheduling.fleet.workers.values()].map(({ record }) => record);
    const hosts = records
      .filter(({ name }) => named.has(name))
      .map((each): [string, string] => [each.name, hostOf(each)]);
    return { submissions, tasks: this.#tasks, hosts };
  }

  #reasonOfLine(line: number): string | undefined {
    if (this.#reasons.has(line) || this.#reasons.size >= LINES_EXPLAINED_MAX) return this.#reasons.get(line);
    const { scheduling } = this.#cluster;
    this.#lines ??= new Map([...scheduling.backlog.groups].map(([key, group]) => [lineNumberOf(key), group]));
    const group = this.#lines.get(line);
    const head = group && scheduling.backlog.headOf(group);
    const code = head && this.#explainer.explain(scheduling.getJob(head.id), group).code;
    this.#reasons.set(line, code);
    return code;
  }
}
