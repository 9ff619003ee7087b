import type { Command } from "commander";

export function addBackupCommands(_: Command): void {}
