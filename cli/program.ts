import { addAgentCommand } from "./commands/deployment/agent.ts";
import { addClusterCommands } from "./commands/deployment/clusters.ts";
import { addDevCommand } from "./commands/deployment/dev.ts";
import { addDoctorCommand } from "./commands/deployment/doctor.ts";
import { addLoadTestCommand } from "./commands/deployment/loadtest.ts";
import { addCopyCommand } from "./commands/entering/copy.ts";
import { addEnterCommands } from "./commands/entering/enter.ts";
import { addForwardCommands } from "./commands/entering/forward.ts";
import { addSshCommands } from "./commands/entering/ssh.ts";
import { addJobControlCommands } from "./commands/jobs/control.ts";
import { addDataCommands } from "./commands/jobs/data.ts";
import { addGetCommand } from "./commands/jobs/get.ts";
import { addListCommand } from "./commands/jobs/list.ts";
import { addLogCommands } from "./commands/jobs/logs.ts";
import { addMetricsCommand } from "./commands/jobs/metrics.ts";
import { addNotifyCommands } from "./commands/jobs/notify.ts";
import { addRerunCommand } from "./commands/jobs/rerun.ts";
import { addSecretCommands } from "./commands/jobs/secrets.ts";
import { addShowCommands } from "./commands/jobs/show.ts";
import { addSlurmCommands } from "./commands/jobs/slurm.ts";
import { addSubmitCommands } from "./commands/jobs/submit.ts";
import { addWatchCommand } from "./commands/jobs/watch.ts";
import { addAccessCommands } from "./commands/lab/access.ts";
import { addBackupCommands } from "./commands/lab/backup.ts";
import { addDashboardCommand } from "./commands/lab/dashboard.ts";
import { addExportCommand } from "./commands/lab/export.ts";
import { addQueueCommands } from "./commands/lab/queues.ts";
import { addSettingsCommand } from "./commands/lab/settings.ts";
import { addUserCommands } from "./commands/lab/users.ts";
import { addWorkerCommands } from "./commands/lab/workers.ts";
import { rootCommand } from "./parsing/root-command.ts";

export const program = rootCommand();

program.commandsGroup("Jobs:");
for (const add of [
  addSubmitCommands,
  addRerunCommand,
  addListCommand,
  addShowCommands,
  addLogCommands,
  addMetricsCommand,
  addWatchCommand,
  addJobControlCommands,
  addGetCommand,
  addDataCommands,
  addSecretCommands,
  addNotifyCommands,
  addSlurmCommands,
])
  add(program);
program.commandsGroup("Into a running job:");
for (const add of [addEnterCommands, addCopyCommand, addForwardCommands, addSshCommands]) add(program);
program.commandsGroup("The lab:");
for (const add of [
  addWorkerCommands,
  addQueueCommands,
  addUserCommands,
  addAccessCommands,
  addDashboardCommand,
  addSettingsCommand,
  addExportCommand,
  addBackupCommands,
])
  add(program);
program.commandsGroup("Running labq:");
for (const add of [addAgentCommand, addDoctorCommand, addClusterCommands, addDevCommand, addLoadTestCommand])
  add(program);
