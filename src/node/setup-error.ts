export { SetupError } from "../client/setup-error.ts";
