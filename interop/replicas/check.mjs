import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { bearer, connect, count } from "./sdk.mjs";
import { jwt, ledger, ready, start, startGateway, startIssuer, token, until } from "./stage.mjs";

const origin = "https://127.0.0.1:8443";
const url = `${origin}/mcp`;
const tokenFile = ["--token-file", "tokens.json"];
const marks = () => readFileSync(ledger, "utf8").trim().split("\n");

await startIssuer(["robot"]);
// The replicas share the config, the token file and the issuer, and nothing else.
const [doomed, survivor] = await Promise.all(
  [8081, 8082].map((port) => {
    const own = `${process.cwd()}/${port}`;
    return startGateway(port, ["--public-url", origin, ...tokenFile], { XDG_STATE_HOME: own, XDG_CACHE_HOME: own });
  }),
);
start("nginx", ["-p", process.argv[2], "-c", "nginx.conf", "-e", "error.log"]);
await ready(origin);

const answered = [];
let sent = 0;

class Caller {
  failures = 0;

  static async join(era, secret) {
    const caller = Object.assign(new Caller(), { era, secret, client: await connect(era, url, bearer(secret)) });
    caller.last = await caller.call();
    caller.home = caller.last.gateway;
    return caller;
  }

  async call() {
    const mark = `call-${++sent}`;
    const answer = await count(this.client, { mark });
    assert.equal(answer.mark, mark);
    answered.push(mark);
    return answer;
  }

  // step acts as a host does: a failed call is given up, and the next one gets a new connection.
  async step() {
    let answer;
    try {
      this.client ??= await connect(this.era, url, bearer(this.secret));
      answer = await this.call();
    } catch (error) {
      if (error instanceof assert.AssertionError) throw error;
      this.failures++;
      await this.client?.close();
      this.client = null;
      return sleep(20);
    }
    if (answer.gateway === this.last.gateway) {
      assert.deepEqual([answer.server, answer.count], [this.last.server, this.last.count + 1], "state was lost");
    }
    this.last = answer;
  }
}

// The hash decides who goes where, so add callers until each replica has two of each era.
const callers = [];
for (const era of ["legacy", "modern"]) {
  const on = (replica) => callers.filter((caller) => caller.era === era && caller.home === replica.pid).length;
  while (on(doomed) < 2 || on(survivor) < 2) {
    assert.ok(callers.length < 80, "nginx does not spread the callers");
    callers.push(await Caller.join(era, token("create", `caller-${callers.length}`, ...tokenFile)));
  }
}
assert.equal(new Set(callers.map(({ last }) => last.server)).size, callers.length, "callers share a server");

const robot = await Caller.join("modern", await jwt("robot", url));
for (let renewals = 1; renewals <= 12; renewals++) {
  const { last } = await Caller.join("modern", await jwt("robot", url));
  assert.deepEqual([last.server, last.count], [robot.last.server, 1 + renewals]);
}
console.log("ok a caller keeps its replica and its state when its JWT is renewed");

let loading = true;
const load = Promise.all(callers.map(async (caller) => { while (loading) await caller.step(); }));
await until("all have made 50 calls", () => callers.every(({ last }) => last.count >= 50));
assert.ok(callers.every(({ failures, last, home }) => failures === 0 && last.gateway === home));
console.log(`ok ${callers.length} callers keep their state`);

// Calls that have run and are still unanswered are those that a balancer might repeat. They take
// sessions of their own, so that the counts above stay in step.
const victims = callers.filter(({ home }) => home === doomed.pid);
const hanging = await Promise.all(
  victims.map(async ({ era, secret }, i) => {
    const options = bearer(secret);
    options.requestInit.headers["Kitbag-Session"] = "hanging";
    const client = await connect(era, url, options);
    count(client, { mark: `hanging-${i}`, hang: true }).catch(() => {});
    await until("the call has run", () => marks().includes(`hanging-${i}`));
    return client;
  }),
);
const orphans = victims.map(({ last }) => `/proc/${last.server}/environ`);
doomed.kill("SIGKILL");
await until("its callers have made 50 calls on the other replica", () =>
  victims.every(({ last }) => last.gateway === survivor.pid && last.count >= 50),
);
loading = false;
await load;
await Promise.all(hanging.map((client) => client.close()));

const runs = marks();
const ran = new Set(runs);
assert.equal(runs.length, ran.size, "a call ran twice");
assert.ok(answered.every((mark) => ran.has(mark)), "a call was answered without running");
assert.ok(callers.every(({ home, failures }) => home === doomed.pid || failures === 0), "a bystander was harmed");
const failed = victims.reduce((sum, { failures }) => sum + failures, hanging.length);
console.log(`ok ${victims.length} callers moved; ${ran.size} calls ran once each, and ${failed} failed`);

// A zombie has no environment.
const running = (environ) => { try { return readFileSync(environ).length > 0; } catch { return false; } };
await until("the killed replica's servers are gone", () => !orphans.some(running));
console.log("ok the killed replica left no server behind");
process.exit();
