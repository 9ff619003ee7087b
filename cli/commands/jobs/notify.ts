import type { Command } from "commander";

export function addNotifyCommands(_: Command): void {}
