import type { Client } from "../../src/client/client.ts";
import { createClient } from "../../src/node/network.ts";
import { JOB_TOKEN_VARIABLE } from "../../src/protocol/slurm/commands.ts";
import { connect } from "../login.ts";

/** A script may end at its first failed command, so inside a job the commands outwait a deploy or an outage. */
const PATIENCE_IN_JOB_MS = 30 * 60_000;

/** Inside a job, its own credential comes before any login that a shared home folder holds. */
export function connectForSlurm(): Client {
  const { LABQ_URL: url, [JOB_TOKEN_VARIABLE]: token } = process.env;
  return url && token ? createClient(url, token).with({ patienceMs: PATIENCE_IN_JOB_MS }) : connect();
}
