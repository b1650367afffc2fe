// Restate, with its server and a service on loopback. It is started as `FILE WORK PLACE RUNS STEPS`, and prints
// seconds. PEERS names the folder that npm has installed Restate in.

import { spawn } from "node:child_process";
import { once } from "node:events";
import http2 from "node:http2";
import { createRequire } from "node:module";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

process.env.RESTATE_LOGGING = "ERROR";
const require = createRequire(`${process.env.PEERS}/`);
const restate = require("@restatedev/restate-sdk");
const [place, runs, steps] = [process.argv[3], ...process.argv.slice(4).map(Number)];

const chain = restate.workflow({
  name: "chain",
  handlers: {
    run: async (context, steps) => {
      for (let n = 0; n < steps; n++) await context.run(`s${n}`, () => n);
    },
  },
});

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `127.0.0.1:${server.address().port}`;
}

async function post(url, body) {
  const headers = { "content-type": "application/json" };
  const answer = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
  const text = await answer.text();
  if (!answer.ok) throw new Error(`${url}: ${answer.status} ${text}`);
}

// The server takes a few seconds to start.
async function patiently(request) {
  for (let tries = 1; ; tries++) {
    try {
      return await request();
    } catch (error) {
      if (tries === 300) throw error;
      await sleep(100);
    }
  }
}

const service = await listen(http2.createServer(restate.createEndpointHandler({ services: [chain] })));
const reserved = [net.createServer(), net.createServer(), net.createServer()];
const [node, admin, ingress] = await Promise.all(reserved.map(listen));
await Promise.all(reserved.map((server) => once(server.close(), "close")));

const program = `${process.env.PEERS}/node_modules/@restatedev/restate-server-${process.platform}-${process.arch}/bin/restate-server`;
const env = {
  DO_NOT_TRACK: "1",
  RESTATE_LISTEN_MODE: "tcp",
  RESTATE_ADVERTISED_HOST: "127.0.0.1",
  RESTATE_BIND_IP: "127.0.0.1",
  RESTATE_BIND_ADDRESS: node,
  RESTATE_ADMIN__BIND_ADDRESS: admin,
  RESTATE_INGRESS__BIND_ADDRESS: ingress,
};
const server = spawn(program, ["--base-dir", place, "--log-filter", "error"], { env, stdio: "ignore" });
process.on("exit", () => server.kill("SIGKILL"));

const run = (id, steps) => post(`http://${ingress}/chain/${id}/run`, steps);
const all = (name, count, steps) => Promise.all(Array.from({ length: count }, (_, n) => run(name + n, steps)));
await patiently(() => post(`http://${admin}/deployments`, { uri: `http://${service}` }));
// So many runs wake every partition, and let Node compile its hot paths, before the clock starts.
await patiently(() => run("first", 1));
await all("warm", 200, 5);

const began = performance.now();
await all("r", runs, steps);
console.log((performance.now() - began) / 1000);
process.exit(0);
