/** An error in the user's input or setup. The CLI prints its message with no stack trace. */
export class SetupError extends Error {}
