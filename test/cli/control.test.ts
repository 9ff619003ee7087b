import fs from "node:fs";
import { expect, test, vi } from "vitest";
import { parseMoment } from "../../cli/parsing/moments.ts";
import { startLab } from "../support/lab.ts";

test("a start time is read in the caller's time zone, across a change of the clocks", (context) => {
  vi.stubEnv("TZ", "Europe/Berlin");
  context.onTestFinished(() => void vi.unstubAllEnvs());
  const now = new Date("2027-03-27T11:00:00Z");
  const cases = {
    "2h": "03-27T13:00",
    "in 1d": "03-28T11:00",
    now: "03-27T11:00",
    "18:00": "03-27T17:00",
    "9:30": "03-28T07:30",
    "Tomorrow 9:00": "03-28T07:00",
    "6pm": "03-27T17:00",
    "12 AM": "03-27T23:00",
    Friday: "04-01T22:00",
    "sat 9:00": "04-03T07:00",
    "Saturday at 1:30pm": "03-27T12:30",
    "1 July": "06-30T22:00",
    "July 1st, 2027, 18:00 UTC": "07-01T18:00",
    "2027/7/1 9am": "07-01T07:00",
    "2027-07-01": "06-30T22:00",
    "2027-07-01 18:00": "07-01T16:00",
    "2027-07-01T18:00:00Z": "07-01T18:00",
    "2027-07-01T18:00-0500": "07-01T23:00",
  };
  for (const [typed, moment] of Object.entries(cases)) expect(parseMoment(typed, now)).toBe(`2027-${moment}:00.000Z`);
  for (const typed of [
    "",
    "5",
    "25:00",
    "2027-02-30",
    "2027-13-01",
    "3/4/2027",
    "13pm",
    "31 april",
    "1 ju",
    "next week",
    "999999999999999w",
  ])
    expect(() => parseMoment(typed, now), typed).toThrow("Give a date");
});

test("labq change, requeue and signal, and the typed forms in a spec file", async (context) => {
  const lab = await startLab(context);
  const labq = async (...args) => {
    const { stdout, stderr } = await lab.run(args);
    return (stdout || stderr).trim();
  };
  const parent = await lab.submit({ command: "true", jobSet: "s", held: true });
  fs.writeFileSync(lab.path("job.yaml"), "command: sleep 600\nstart_at: 2h\nwarn_signal: sigusr1\n");
  const id = await labq("submit", "--no-code", "-f", lab.path("job.yaml"));
  const specOf = async (job = id) => (await lab.job({ id: Number(job) })).spec;
  expect(await labq("why", id)).toMatch(/waits until .*, in [12]h/);
  expect((await specOf()).warnSignal).toBe("USR1");

  const flags = ["--start-at", "none", "--name", "new", "--time-limit", "5m", "--after-start", `set:s,${parent.id}`];
  expect(await labq("change", id, ...flags)).toContain("of job set s to start");
  const changed = { name: "new", afterStart: [parent.id] };
  expect(await specOf()).toMatchObject({ ...changed, timeLimitSeconds: 300, afterStartSets: ["s"] });
  expect(await specOf(await labq("rerun", id, "--held", "--unset", "warn-signal"))).toMatchObject(changed);
  expect(await labq("change", id)).toContain("say what to change");
  expect(await labq("signal", id, "--signal", "sigusr2")).toContain("only a running job can be sent a signal");

  const plain = await labq("submit", "--no-code", "--after", `${parent.id}`, "--", "sleep", "600");
  await labq("change", plain, "--no-dependencies");
  await lab.addAgent("a");
  await lab.until({ id: Number(plain) }, "running");
  expect(await labq("requeue", plain, "--reason", "a test", "--held")).toContain("requeued by admin: a test");
  expect((await lab.until({ id: Number(plain) }, "queued")).reason.code).toBe("held");
});
