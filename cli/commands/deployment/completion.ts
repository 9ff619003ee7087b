// The scripts ask labq at each Tab, so a saved script stays right after an upgrade.
import { Argument, type Command } from "commander";
import { complete } from "../../parsing/completions.ts";
import { examples } from "../../parsing/help.ts";

const SCRIPTS = {
  bash: `_labq() {
  local line
  COMPREPLY=()
  compopt +o default 2>/dev/null
  while IFS= read -r line; do
    case $line in
      :files) compopt -o default 2>/dev/null ;;
      :folders) compopt -o dirnames 2>/dev/null ;;
      *) COMPREPLY+=("\${line%%:*}") ;;
    esac
  done < <(command labq complete -- "\${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
}
complete -o default -F _labq labq`,
  zsh: `_labq() {
  local -a lines
  lines=(\${(f)"$(command labq complete -- "\${words[1,CURRENT-1]} $PREFIX" 2>/dev/null)"})
  compset -P 1 '--*='
  case $lines[1] in
    :files) _files ;;
    :folders) _files -/ ;;
    *) _describe labq lines ;;
  esac
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
compdef _labq labq`,
};

/** `loadProgram` gives the program with at least the command of that name. */
export function addCompletionCommands(program: Command, loadProgram: (name?: string) => Promise<Command>): void {
  program
    .command("completion")
    .addArgument(new Argument("<shell>").choices(Object.keys(SCRIPTS)))
    .description("print a script with which bash or zsh completes labq's commands on Tab")
    .addHelpText("after", examples("labq completion bash >> ~/.bashrc", "labq completion zsh >> ~/.zshrc"))
    .action((shell: keyof typeof SCRIPTS) => console.log(SCRIPTS[shell]));

  program.command("complete <line>", { hidden: true }).action(async (line: string) => {
    const found = await complete(await loadProgram(/^\s*\S+\s+(\S+)\s/.exec(line)?.[1]), line);
    if (typeof found === "string") console.log(`:${found}`);
    else for (const [word, description] of found) console.log(description ? `${word}:${description}` : word);
  });
}
