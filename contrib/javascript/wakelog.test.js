// Run by tests/server/test_javascript.py, against a real server.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import test from "node:test";

import { Wakelog } from "./wakelog.js";

const options = { url: process.env.SERVER_URL, token: process.env.WAKELOG_TOKEN };
const wakelog = new Wakelog(options);

async function eventsOf(runId) {
  const events = [];
  for await (const event of wakelog.events(runId, { limit: 3 })) events.push(event);
  return events;
}

test("a tool's call is in the journal before its body runs", async () => {
  const runId = await wakelog.run("job", (run) =>
    run.agent("clerk", async (agent) => {
      await agent.model("m1", (call) => call.usage({ input_tokens: 7, other: 1 }));
      return agent.tool("pay", async () => {
        const headers = { authorization: `Bearer ${options.token}` };
        const { events } = await (await fetch(`${options.url}/runs/${run.runId}`, { headers })).json();
        assert.equal(events.at(-1).payload.target_ref, "tool:pay");
        return run.runId;
      });
    }));
  const events = await eventsOf(runId);
  assert.deepEqual(events.map((event) => event.sequence_index), [0, 1, 2, 3, 4, 5, 6, 7]);
  assert.deepEqual(events[3].payload.usage, { input_tokens: 7 });
  assert.equal(events[4].payload.agent_ref, "agent:clerk");
});

test("the detail filter is the client's to set", async () => {
  const job = async (run) => (await run.step("total", (step) => step.bind("sum", 1))) && run.runId;
  const lean = new Wakelog({ ...options, pureFunctionDetail: "calls" });
  assert.equal((await eventsOf(await wakelog.run("job", job))).length, 7);
  assert.equal((await eventsOf(await lean.run("job", job))).length, 4);
});

test("no value breaks a run, and neither a secret nor a message is stored", async () => {
  const cycle = { nan: NaN, big: 2n ** 70n, text: "\ud800", password: "hunter2hunter2", map: new Map() };
  cycle.self = cycle;
  let runId;
  const job = async (run) => {
    runId = run.runId;
    await run.tool("big", () => "x".repeat(9e6), { arguments: cycle, captureResult: true });
    await run.tool("fails", () => Promise.reject(new TypeError("hunter2hunter2")));
  };
  await assert.rejects(wakelog.run("job", job), TypeError);
  const events = await eventsOf(runId);
  assert.deepEqual(events[1].payload.arguments.self, { $wakelog: "cycle" });
  assert.equal(events.at(-1).payload.reason, "TypeError");
  assert.doesNotMatch(JSON.stringify(events), /hunter2/);
});

test("a request whose answer is lost is recorded once", async (context) => {
  const real = globalThis.fetch;
  let turn = 0;
  const lossy = context.mock.method(globalThis, "fetch", async (...given) => {
    const response = await real(...given);
    return turn++ % 2 ? response : Promise.reject(new TypeError("lost"));
  });
  const runId = await wakelog.run("job", (run) => run.tool("pay", () => run.runId));
  lossy.mock.restore();
  assert.equal((await eventsOf(runId)).length, 4);
});

for (const [code, cause] of Object.entries({
  ServerUnreachable: (context) => context.mock.method(globalThis, "fetch", () => Promise.reject(new TypeError())),
  kill_switch: (_, runId) => execFileSync(process.env.PYTHON, ["-m", "wakelog", "kill", runId]),
})) {
  test(`after ${code}, no body runs, even if the error is caught`, async (context) => {
    let ran = 0;
    const job = async (run) => {
      const broken = cause(context, run.runId);
      await assert.rejects(run.tool("pay", () => ran++), { code });
      broken.mock?.restore();
      await assert.rejects(run.tool("pay", () => ran++), { code });
    };
    await assert.rejects(wakelog.run("job", job), { code });
    assert.equal(ran, 0);
  });
}
