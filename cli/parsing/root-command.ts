import { Command } from "commander";
import { VERSION } from "../../src/protocol/version.ts";
import { withAdvice } from "./guesses.ts";
import { examples } from "./help.ts";

/** `labq`, before any command is added to it. */
export function rootCommand(): Command {
  return new Command("labq")
    .description("A job queue for the GPU machines that a lab already owns.")
    .version(VERSION)
    .enablePositionalOptions()
    .configureOutput({ outputError: (message, write) => write(withAdvice(message).replace(/^error: /, "labq: ")) })
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .addHelpText(
      "after",
      examples(
        "labq login https://labq.example.workers.dev TOKEN",
        "labq run --gpus 1 -- python train.py",
        "labq logs -f last",
      ),
    );
}
