import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

async function serve() {
  const client = new Client({ name: "interop", version: "1" });
  await client.connect(new StdioClientTransport({ command: "kitbag", args: ["serve"], env: process.env }));
  return client;
}

// The command lines of all that kitbag has started. They are told by their home folder, which is
// this run's alone, so an orphan counts too.
function started(client) {
  const ours = [process.pid, process.ppid, client?.transport.pid].map(String);
  return readdirSync("/proc").flatMap((pid) => {
    if (!/^\d+$/.test(pid) || ours.includes(pid)) return [];
    try {
      const environment = readFileSync(`/proc/${pid}/environ`, "utf8").split("\0");
      if (!environment.includes(`HOME=${process.env.HOME}`)) return [];
      return [readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ")];
    } catch {
      return []; // it has ended, or is another user's
    }
  });
}

async function until(what, holds) {
  for (const deadline = Date.now() + 60_000; !(await holds()); await sleep(100)) {
    assert.ok(Date.now() < deadline, `gave up waiting until ${what}`);
  }
}

const toolNames = async (client) => (await client.listTools()).tools.map((tool) => tool.name);

async function call(client, name, args) {
  const result = await client.callTool({ name, arguments: args });
  assert.ok(!result.isError, `${name} failed: ${JSON.stringify(result)}`);
  return result.content.map((part) => part.text).join("\n");
}

const first = await serve();
// With a cold cache, a slow server's tools are announced after the first answer.
await until("both servers are listed", async () => {
  const names = await toolNames(first);
  return names.includes("mcp_filesystem_read_text_file") && names.includes("mcp_memory_read_graph");
});
const coldNames = await toolNames(first);

const note = `${process.cwd()}/files/note.txt`;
assert.equal(await call(first, "mcp_filesystem_read_text_file", { path: note }), "written before the call\n");
console.log("ok  filesystem reads a file");

const entities = [{ name: "kitbag", entityType: "program", observations: ["starts servers on use"] }];
await call(first, "mcp_memory_create_entities", { entities });
assert.match(await call(first, "mcp_memory_read_graph", {}), /starts servers on use/);
assert.match(readFileSync(`${process.env.HOME}/memory.jsonl`, "utf8"), /starts servers on use/);
console.log("ok  memory keeps an entity");

assert.ok(!started(first).some((line) => line.includes("mcp-server-everything")), "the skill's server started early");
assert.match(await call(first, "skill", { name: "demo" }), /Call echo first\.[^]*get-sum/);
const everything = (request) => call(first, "skill_mcp", { mcp_name: "everything", ...request });
assert.match(await everything({ tool_name: "get-sum", arguments: { a: 19, b: 23 } }), /42/);
assert.match(await everything({ resource_name: "demo://resource/dynamic/text/1" }), /Resource 1/);
assert.match(await everything({ prompt_name: "args-prompt", arguments: { city: "Oslo" } }), /Oslo/);
console.log("ok  everything, from a skill, answers a tool, a resource and a prompt");

assert.equal(started(first).filter((line) => /^\S*node .*mcp-server-/.test(line)).length, 3);
await first.close();
await until("every server has ended", () => started().length === 0);
console.log("ok  closing the client ends all three");

const second = await serve();
assert.deepEqual(await toolNames(second), coldNames);
assert.deepEqual(started(second), []);
await second.close();
console.log(`ok  a second serve lists ${coldNames.length} tools with no child process`);
