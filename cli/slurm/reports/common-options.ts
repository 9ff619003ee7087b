// Options that several of the commands have, and treat alike.

import { accepted, refused } from "../syntax/options.ts";

export const ONE_CLUSTER = {
  clusters: accepted("-M --cluster NAMES", "There is one cluster"),
  federation: accepted("", "There is one cluster"),
  local: accepted("", "There is one cluster"),
};

export const NO_DUMPS = {
  json: refused("", "use `labq ls --json` or `labq workers --json`"),
  yaml: refused("", "use `labq ls --json` or `labq workers --json`"),
};
