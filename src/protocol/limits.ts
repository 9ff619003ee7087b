export const KIB = 1024;
export const MIB = 1024 * KIB;
export const MIB_PER_GB = 1024;

export const NAME_LENGTH_MAX = 64;
export const LABELS_MAX = 32;
export const ARGUMENTS_MAX = 20_000;
export const VARIABLES_MAX = 256;
export const DEPENDENCIES_MAX = 1000;
export const SET_DEPENDENCIES_MAX = 16;
/** Each cohort is counted in its set's row, which every change to a member rewrites. */
export const COHORTS_PER_SET_MAX = 256;
export const NODES_MAX = 64;
export const CARDS_PER_WORKER_MAX = 128;
export const RETRIES_MAX = 100;
export const DURATION_SECONDS_MAX = 366 * 24 * 3600;

/** Linux refuses a single argument of 128 KiB or more. */
export const SPEC_BYTES_MAX = 120 * KIB;
export const REQUEST_BYTES_MAX = 256 * KIB;
export const BATCH_BYTES_MAX = 8 * MIB;
export const BATCH_JOBS_MAX = 1000;
export const PAGE_ITEMS_MAX = 1000;
export const SOCKET_MESSAGE_BYTES_MAX = 2 * MIB;
export const SOCKET_MESSAGE_FRAMES_MAX = 1000;
/** Agents need sockets of the same object, which has 32,768. Each watcher of a job or set is sent its own copy. */
export const WATCHES_PER_TOKEN_MAX = 1000;
export const SAME_WATCHES_PER_TOKEN_MAX = 100;
/** Followed logs, forwarded connections and visits. Each takes two of the Relay's 32,768 sockets. */
export const RELAYED_PER_TOKEN_MAX = 1000;

/** Cloudflare stores no row over 2 MB. A worker's row holds its condition; a job's holds usage and card ids for each rank. */
export const CONDITION_BYTES_MAX = 1_800_000;
export const USAGE_BYTES_MAX = 10 * KIB;
export const CARD_ID_BYTES_MAX = 66;

export const CLUSTERS_MAX = 1000;
export const QUEUES_MAX = 1000;
export const SHAPES_PER_QUEUE_MAX = 1000;
export const POOLS_PER_QUEUE_MAX = 100;
export const OWNERS_PER_WORKER_MAX = 100;
export const WORKERS_MAX = 10_000;

export const INLINE_LOG_BYTES_MAX = 4 * KIB;
export const LOG_PAGE_BYTES_MAX = MIB;
/** Head and tail together stay under the 100 MB that one request to Cloudflare may carry. */
export const LOG_HEAD_BYTES = 64 * MIB;
export const LOG_TAIL_BYTES = 16 * MIB;
export const LOG_UPLOAD_BYTES_MAX = LOG_HEAD_BYTES + LOG_TAIL_BYTES + 4 * MIB;

/** Before compression, so that a folder can be refused without being read. */
export const SNAPSHOT_BYTES_MAX = 90 * MIB;
export const SNAPSHOT_FILES_MAX = 50_000;
export const SNAPSHOT_UPLOAD_BYTES_MAX = 100_000_000;

export const OUTPUT_FILES_MAX = 10_000;
/** R2 wants equal parts, and at most 10,000 of them. */
export const OUTPUT_PART_BYTES = 16 * MIB;
export const OUTPUT_FILE_BYTES_MAX = 10_000 * OUTPUT_PART_BYTES;

export const SECRETS_PER_PERSON_MAX = 100;
export const SECRETS_PER_JOB_MAX = 32;
export const SECRET_BYTES_MAX = 16 * KIB;

export const PATH_LENGTH_MAX = 512;
export const LACKS_MAX = 1000;
export const CACHE_KEYS_MAX = 128;
export const CACHE_KEY_LENGTH_MAX = 80;
