import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

const SUITE = "bookworm";
const PACKAGES = [
  ...["systemd", "systemd-sysv", "dbus", "dbus-user-session", "libpam-systemd", "polkitd", "iproute2", "procps"],
  ...["docker.io", "docker-registry", "busybox-static", "python3-minimal", "libstdc++6", "libatomic1"],
  "openssh-server",
];

/** A Debian root with systemd and Docker, made once for each user. Returns its folder, which must stay unchanged. */
export function debianRoot() {
  const name = createHash("sha256")
    .update([SUITE, ...PACKAGES].join(" "))
    .digest("hex")
    .slice(0, 10);
  const cache = path.join(process.env.XDG_CACHE_HOME || path.join(os.homedir(), ".cache"), "labq");
  const root = path.join(cache, `test-debian-${name}`);
  if (fs.existsSync(root)) return root;

  fs.mkdirSync(cache, { recursive: true });
  // Test files run at once, so the first builds and the others wait for the lock.
  const script = `root=$1; shift
    [ -e "$root" ] && exit
    rm -rf "$root.new"
    unshare --mount --pid --fork --kill-child --mount-proc mmdebstrap --quiet --mode=root --variant=apt \
      --dpkgopt=force-unsafe-io --include=${PACKAGES} ${SUITE} "$root.new" "$1" || { rm -rf "$root.new"; exit 1; }
    mv "$root.new" "$root"`;
  execFileSync("flock", [cache, "sh", "-c", script, "sh", root, debianMirror()], {
    stdio: ["ignore", "ignore", "inherit"],
  });
  return root;
}

function debianMirror() {
  const args = ["indextargets", "--format", "$(REPO_URI)", "Label: Debian", "Identifier: Packages"];
  const [mirror] = execFileSync("apt-get", args, { encoding: "utf8" }).split("\n");
  if (!mirror) throw new Error("apt knows no mirror of Debian; add one to its sources and run `apt-get update`");
  return mirror;
}
