import * as modern from "@modelcontextprotocol/client";
import { ClientCredentialsProvider } from "@modelcontextprotocol/sdk/client/auth-extensions.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

// Both generations of the TypeScript SDK: one opens a session, the other speaks 2026-07-28.
export const eras = { legacy: { Client, StreamableHTTPClientTransport, ClientCredentialsProvider }, modern };

export async function connect(era, url, transportOptions) {
  const options = era === "modern" ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {};
  const client = new eras[era].Client({ name: "interop", version: "1" }, options);
  await client.connect(new eras[era].StreamableHTTPClientTransport(new URL(url), transportOptions));
  return client;
}

export const bearer = (token) => ({ requestInit: { headers: { authorization: `Bearer ${token}` } } });

export async function count(client, args, name = "mcp_tally_count") {
  const result = await client.callTool({ name, arguments: args });
  if (result.isError) throw new Error(result.content[0].text);
  return JSON.parse(result.content[0].text);
}
