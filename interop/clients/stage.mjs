// What the checks of the HTTP gateway run against. interop/replicas uses it too.
import { execFileSync, spawn } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import Provider from "oidc-provider";

export const issuer = "http://127.0.0.1:7000";
export const ledger = `${process.cwd()}/ledger`;
export const credentials = (name) => ({ clientId: name, clientSecret: `secret-of-${name}`, expectedIssuer: issuer });

// startIssuer runs an OpenID provider at which each name may get JWTs for any resource.
export async function startIssuer(names) {
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const provider = new Provider(issuer, {
    jwks: { keys: [key] },
    scopes: ["openid", "mcp"],
    ttl: { ClientCredentials: 600 },
    clients: names.map((name) => ({
      client_id: name,
      client_secret: credentials(name).clientSecret,
      grant_types: ["client_credentials"],
      redirect_uris: [],
      response_types: [],
    })),
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: (_, resource) => ({ scope: "mcp", audience: resource, accessTokenFormat: "jwt" }),
      },
    },
  });
  await once(provider.listen(7000, "127.0.0.1").unref(), "listening");
}

export async function jwt(name, resource, scope = "mcp") {
  const response = await fetch(`${issuer}/token`, {
    method: "POST",
    headers: { authorization: `Basic ${btoa(`${name}:${credentials(name).clientSecret}`)}` },
    body: new URLSearchParams({ grant_type: "client_credentials", resource, scope }),
  });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()).access_token;
}

export const token = (...args) => execFileSync("kitbag", ["token", ...args], { encoding: "utf8" }).trim();

// start runs a program until this one exits, and shows its log if this one fails.
export function start(program, args, env = {}) {
  const child = spawn(program, args, { env: { ...process.env, ...env }, stdio: ["ignore", "inherit", "pipe"] });
  let log = "";
  child.stderr.on("data", (text) => (log += text));
  process.on("exit", (status) => {
    child.kill();
    if (status !== 0) console.error(`${program} logged:\n${log}`);
  });
  return child;
}

// startGateway serves the tally server on a port, to holders of tokens and of JWTs.
export async function startGateway(port, flags = [], env = {}) {
  const tally = { command: process.execPath, args: [`${import.meta.dirname}/tally.mjs`, ledger] };
  writeFileSync("mcp.json", JSON.stringify({ mcpServers: { tally } }));
  const serve = ["serve", "--http", `${port}`, "--oidc-issuer", issuer, "--oidc-scope", "mcp", ...flags];
  const child = start("kitbag", ["--config", "mcp.json", ...serve], env);
  await ready(`http://127.0.0.1:${port}`);
  return child;
}

export const ready = (origin) =>
  until(`${origin} is ready`, () => fetch(`${origin}/readyz`).then((response) => response.ok, () => false));

export async function until(what, holds) {
  for (const deadline = Date.now() + 60_000; !(await holds()); await sleep(50)) {
    if (Date.now() > deadline) throw new Error(`still waiting until ${what}`);
  }
}
