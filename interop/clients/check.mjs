import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { bearer, connect, count, eras } from "./sdk.mjs";
import { credentials, jwt, ledger, startGateway, startIssuer, token } from "./stage.mjs";

const url = "http://127.0.0.1:8080/mcp";
await startIssuer(["robot"]);
await startGateway(8080);
const secrets = { token: token("create", "alice"), JWT: await jwt("robot", url) };

async function use(client, mark, tool = "mcp_tally_count") {
  assert.ok((await client.listTools()).tools.some(({ name }) => name === tool));
  const first = await count(client, { mark }, tool);
  assert.deepEqual(await count(client, { mark }, tool), { ...first, mark, count: first.count + 1 });
  await client.close();
  console.log(`ok ${mark}`);
}

async function inspect(era, secret, mark) {
  const { stdout } = await promisify(execFile)("mcp-inspector", [
    ...["--cli", url, "--transport", "http", "--protocol-era", era, "--stored-auth-only"],
    ...["--header", `Authorization: Bearer ${secret}`],
    ...["--method", "tools/call", "--tool-name", "mcp_tally_count", "--tool-arg", `mark=${mark}`],
  ]);
  return JSON.parse(JSON.parse(stdout).content[0].text);
}

for (const era of Object.keys(eras)) {
  for (const [kind, secret] of Object.entries(secrets)) {
    await use(await connect(era, url, bearer(secret)), `${era} SDK with a ${kind}`);
    const mark = `${era} Inspector with a ${kind}`;
    assert.equal((await inspect(era, secret, mark)).mark, mark);
    console.log(`ok ${mark}`);
  }
  for (const [path, tool] of [["", "mcp_tally_count"], ["/servers/tally", "count"]]) {
    const authProvider = new eras[era].ClientCredentialsProvider({ ...credentials("robot"), scope: "mcp" });
    await use(await connect(era, url + path, { authProvider }), `${era} SDK finds the issuer from /mcp${path}`, tool);
  }
}

token("revoke", "alice");
const refused = [
  [secrets.token, /revoked/],
  [await jwt("robot", "https://other.example/mcp"), /another audience/],
  [await jwt("robot", url, ""), /scope/],
];
for (const [secret, reason] of refused) {
  await assert.rejects(connect("legacy", url, bearer(secret)), reason);
}
await assert.rejects(inspect("legacy", secrets.token, "refused"), /auth/i);
assert.doesNotMatch(readFileSync(ledger, "utf8"), /refused/);
console.log("ok a revoked token, another audience and a missing scope are refused");
process.exit();
