import { Command } from "commander";
import { TraceError } from "./traces/csv.ts";
import { addPackingCommand } from "./traces/packing-command.ts";
import { addReplayCommand } from "./traces/replay-command.ts";

const program = new Command("simulate").description("Runs labq's scheduling code on traces, in virtual time.");
addPackingCommand(program);
addReplayCommand(program);

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof TraceError)) throw error;
  program.error(`error: ${error.message}`);
}
