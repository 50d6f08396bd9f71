// A stdio server with state and a side effect: its tool counts the calls of this process, and
// writes each call's mark to a ledger. It is bare JSON-RPC so that dozens start quickly.
import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";

const properties = { mark: { type: "string" }, hang: { type: "boolean" } };
let count = 0;

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const send = (outcome) => console.log(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }));
  if (method === "initialize") {
    const serverInfo = { name: "tally", version: "1" };
    send({ result: { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo } });
  } else if (method === "tools/list") {
    send({ result: { tools: [{ name: "count", description: "Count.", inputSchema: { type: "object", properties } }] } });
  } else if (method === "tools/call") {
    const { mark, hang } = params.arguments;
    appendFileSync(process.argv[2], `${mark}\n`);
    const text = JSON.stringify({ mark, count: ++count, server: process.pid, gateway: process.ppid });
    if (!hang) send({ result: { content: [{ type: "text", text }] } });
  } else if (id !== undefined) {
    send({ error: { code: -32601, message: "unknown method" } });
  }
}
