// Runs the bundle with the bytecode that the same command compiled last time.
// Node's own compile cache is taken before a module runs, so it lacks the functions, which are most of the work.
const [fs, os, path, vm, { createRequire }] = ["fs", "os", "path", "vm", "module"].map((name) =>
  process.getBuiltinModule(name),
);

/** They live for long, so a cache would only cost them memory. */
const UNCACHED = ["agent", "step-runner", "dev"];
/** A renewal adds the functions that other options of the command use. */
const RENEW_AFTER_MS = 3_600_000;
/** Each is about 1 MB. */
const FILES_MAX = 40;

/** The bundle is a function of `require` and its folder, after a comment that holds its hash. */
export function runBundle(args) {
  const file = path.join(import.meta.dirname, "..", "dist", "cli.js");
  const source = fs.readFileSync(file, "utf8");
  const cacheFile = ignoringFailure(() => cacheFileOf(source.slice("// ".length, source.indexOf("\n")), args));
  const cache = cacheFile && ignoringFailure(() => readCache(cacheFile));
  const script = new vm.Script(source, { filename: file, cachedData: cache?.bytes });
  if (cacheFile && (!cache || script.cachedDataRejected || cache.ageMs > RENEW_AFTER_MS))
    process.on("exit", (code) => code === 0 && ignoringFailure(() => writeCache(cacheFile, script)));
  script.runInThisContext()(createRequire(file), path.dirname(file));
}

function cacheFileOf(hash, args) {
  const command = args.slice(0, args[0] === "slurm" ? 2 : 1).join("-");
  if (!/^[a-z-]+$/.test(command) || UNCACHED.includes(command) || args.includes("--help")) return undefined;
  const home = process.env.XDG_CACHE_HOME || path.join(os.homedir(), ".cache");
  return path.join(home, "labq", "bytecode", `${hash}-${process.version}-${process.arch}-${command}`);
}

/** Bytecode is a program, so root under sudo must not run what the owner of the home folder could have written. */
function isPrivate({ uid, mode }) {
  return uid === process.geteuid() && (mode & 0o022) === 0;
}

function readCache(file) {
  const descriptor = fs.openSync(file, fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK);
  try {
    const stats = fs.fstatSync(descriptor);
    return isPrivate(stats) ? { bytes: fs.readFileSync(descriptor), ageMs: Date.now() - stats.mtimeMs } : undefined;
  } finally {
    fs.closeSync(descriptor);
  }
}

function writeCache(file, script) {
  const dir = path.dirname(file);
  // Nor may root leave folders of its own in that home.
  let nearest = dir;
  while (!fs.existsSync(nearest)) nearest = path.dirname(nearest);
  if (fs.lstatSync(nearest).uid !== process.geteuid()) return;
  fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
  // V8 checks only the header, so the file must be whole even after a power cut.
  const scratch = `${file}.${os.hostname()}.${process.pid}`;
  try {
    fs.writeFileSync(scratch, script.createCachedData(), { mode: 0o600, flag: "wx", flush: true });
    fs.renameSync(scratch, file);
  } finally {
    fs.rmSync(scratch, { force: true });
  }
  const files = fs
    .readdirSync(dir)
    .filter((name) => /^[\da-f]{16}-v/.test(name))
    .map((name) => path.join(dir, name));
  const times = new Map(files.map((each) => [each, fs.lstatSync(each).mtimeMs]));
  for (const old of files.sort((a, b) => times.get(b) - times.get(a)).slice(FILES_MAX)) fs.unlinkSync(old);
}

/** Without a home folder, or with a full or read-only one, the command only starts more slowly. */
function ignoringFailure(work) {
  try {
    return work();
  } catch {
    return undefined;
  }
}
