import fs from "node:fs";
import { expect, test } from "vitest";
import { LABQ_BIN } from "../../scripts/build.ts";
import { startLab } from "../support/lab.ts";

test("every command of the guide works, in order", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("one");
  const { env } = await lab.person("ana");
  fs.cpSync("examples/guide", lab.path("guide"), { recursive: true });
  const blocks = fs.readFileSync("docs/guide.md", "utf8").matchAll(/^```sh\n(.*?)\n```/gms);
  let printed = "";
  for (const line of [...blocks].flatMap(([, block]) => block.split("\n"))) {
    const script = `labq() { "${process.execPath}" "${LABQ_BIN}" "$@"; }\n${line}`;
    const { code, stdout, stderr } = await lab.start("bash", ["-c", script], { cwd: lab.path("guide"), env }).done;
    expect(code, `${line}: ${stderr}`).toBe(Number(/# exits (\d+)/.exec(line)?.[1] ?? 0));
    printed += `$ ${line}\n${stdout}${stderr}`;
  }
  expect(printed).toMatch(
    /needs 100 GPUs.*train\.json.*time limit of 10s.*starting after epoch [1-9].*after epoch 24\n/s,
  );
  expect(printed).toMatch(/--sort loss\nID.*\n\d+ +succeeded +0\.5 /);
  expect(fs.globSync("{out,results/*/out}/model.json", { cwd: lab.path("guide") })).toHaveLength(4);
});
