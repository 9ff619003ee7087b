// Every command, under its heading in `labq --help`. Only the module of the command that was asked for is loaded.
import type { Command } from "commander";
import { rootCommand } from "./parsing/root-command.ts";

/** The names of a module's commands, and how to load the function that adds them. */
type Entry = [names: string, load: () => Promise<(program: Command) => void>];

export const GROUPS: Record<string, Entry[]> = {
  "Start jobs:": [
    ["run submit", async () => (await import("./commands/jobs/submit.ts")).addSubmitCommands],
    ["rerun", async () => (await import("./commands/jobs/rerun.ts")).addRerunCommand],
    ["slurm", async () => (await import("./commands/jobs/slurm.ts")).addSlurmCommands],
  ],
  "See how they are doing:": [
    ["ls", async () => (await import("./commands/jobs/list.ts")).addListCommand],
    ["show why", async () => (await import("./commands/jobs/show.ts")).addShowCommands],
    ["logs wait", async () => (await import("./commands/jobs/logs.ts")).addLogCommands],
    ["watch", async () => (await import("./commands/jobs/watch.ts")).addWatchCommand],
    ["metrics", async () => (await import("./commands/jobs/metrics.ts")).addMetricsCommand],
    ["notify", async () => (await import("./commands/jobs/notify.ts")).addNotifyCommands],
    ["dashboard", async () => (await import("./commands/lab/dashboard.ts")).addDashboardCommand],
  ],
  "Stop or change them:": [
    [
      "cancel retry requeue signal change extend hold release priority",
      async () => (await import("./commands/jobs/control.ts")).addJobControlCommands,
    ],
  ],
  "Bring data, and fetch results:": [
    ["data", async () => (await import("./commands/jobs/data.ts")).addDataCommands],
    ["secret", async () => (await import("./commands/jobs/secrets.ts")).addSecretCommands],
    ["get", async () => (await import("./commands/jobs/get.ts")).addGetCommand],
  ],
  "Work inside a running job:": [
    ["exec shell step end-step", async () => (await import("./commands/entering/enter.ts")).addEnterCommands],
    ["cp", async () => (await import("./commands/entering/copy.ts")).addCopyCommand],
    ["forward notebook", async () => (await import("./commands/entering/forward.ts")).addForwardCommands],
    ["ssh-config ssh-proxy", async () => (await import("./commands/entering/ssh.ts")).addSshCommands],
  ],
  "See and share the machines:": [
    ["workers gpus worker", async () => (await import("./commands/lab/workers.ts")).addWorkerCommands],
    ["queue usage", async () => (await import("./commands/lab/queues.ts")).addQueueCommands],
  ],
  "Set up this computer:": [
    ["login token", async () => (await import("./commands/lab/access.ts")).addAccessCommands],
    [
      "completion complete",
      async () => {
        const { addCompletionCommands } = await import("./commands/deployment/completion.ts");
        return (program) => addCompletionCommands(program, loadProgram);
      },
    ],
    ["doctor", async () => (await import("./commands/deployment/doctor.ts")).addDoctorCommand],
    ["agent", async () => (await import("./commands/deployment/agent.ts")).addAgentCommand],
    ["dev", async () => (await import("./commands/deployment/dev.ts")).addDevCommand],
  ],
  "Look after the lab:": [
    ["user audit", async () => (await import("./commands/lab/users.ts")).addUserCommands],
    ["settings", async () => (await import("./commands/lab/settings.ts")).addSettingsCommand],
    ["export", async () => (await import("./commands/lab/export.ts")).addExportCommand],
    ["backup restore", async () => (await import("./commands/lab/backup.ts")).addBackupCommands],
    ["cluster", async () => (await import("./commands/deployment/clusters.ts")).addClusterCommands],
    ["loadtest", async () => (await import("./commands/deployment/loadtest.ts")).addLoadTestCommand],
    ["step-runner", async () => (await import("./commands/deployment/step-runner.ts")).addStepRunnerCommand],
  ],
};

/** With the command of that name. Without such a command it has them all, for the help and for "did you mean". */
export async function loadProgram(name = ""): Promise<Command> {
  const program = rootCommand();
  const all = Object.entries(GROUPS).flatMap(([heading, entries]) =>
    entries.map(([names, load]) => ({ heading, names, load })),
  );
  const named = all.filter(({ names }) => names.split(" ").includes(name));
  for (const { heading, load } of named.length > 0 ? named : all) (await load())(program.commandsGroup(heading));
  return program.commandsGroup("Get help:").helpCommand(true);
}
