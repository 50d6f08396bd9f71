// Prints each server that Codex connects to, with its tools. `codex mcp list` connects to none.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const codex = spawn("codex", ["app-server"], { stdio: ["pipe", "pipe", "ignore"], timeout: 180_000 });
const send = (message) => codex.stdin.write(JSON.stringify(message) + "\n");

process.exitCode = 1;
send({ id: 1, method: "initialize", params: { clientInfo: { name: "interop", version: "1" } } });
for await (const line of createInterface({ input: codex.stdout })) {
  const { id, result, error } = JSON.parse(line);
  if (error) {
    console.log(line);
    codex.stdin.end();
  } else if (id === 1) {
    send({ method: "initialized" });
    send({ id: 2, method: "mcpServerStatus/list", params: {} });
  } else if (id === 2) {
    for (const server of result.data) console.log(server.name, ...Object.keys(server.tools));
    process.exitCode = 0;
    codex.stdin.end();
  }
}
