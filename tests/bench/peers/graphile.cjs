// Times empty tasks on graphile-worker at several settings, and prints the best time in seconds.
// usage: node graphile.cjs PACKAGE_DIRECTORY [DATABASE_URL TASKS]. With only the first, it prints the version.
"use strict";
const assert = require("node:assert");
const { fork } = require("node:child_process");
const { once } = require("node:events");
const { setTimeout: sleep } = require("node:timers/promises");

const [directory, connectionString, tasks] = process.argv.slice(2);
const { Logger, makeWorkerUtils, run } = require(directory);
const logger = new Logger(() => () => {});
const now = () => Number(process.hrtime.bigint()) / 1e9;

// Fetches and completions are batched, which is several times faster than the defaults. The first warms V8 up.
const SETTINGS = [
  { processes: 2, queue: 500, delayMs: 0 },
  { processes: 2, queue: 500, delayMs: 0 },
  { processes: 1, queue: 2000, delayMs: 10 },
  { processes: 2, queue: 2000, delayMs: 10 },
];

async function work() {
  process.on("disconnect", () => process.exit());
  for (;;) {
    process.send("idle");
    const [{ queue, delayMs }] = await once(process, "message");
    const report = { done: 0, first: Number.MAX_VALUE };
    const empty = () => {
      if (report.done++ === 0) report.first = now();
    };
    const worker = { concurrentJobs: 24, maxPoolSize: 25, localQueue: { size: queue }, completeJobBatchDelay: delayMs };
    const stop = once(process, "message");
    const runner = await run({ connectionString, logger, noHandleSignals: true, taskList: { empty }, preset: { worker } });
    await stop;
    await runner.stop();
    process.send(report);
    await once(process, "message");
  }
}

async function ask(worker, message) {
  worker.send(message);
  return (await once(worker, "message"))[0];
}

async function timeRound(sql, workers, settings) {
  await sql("TRUNCATE graphile_worker._private_jobs");
  await sql(`SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
    SELECT json_populate_record(NULL::graphile_worker.job_spec, '{"identifier": "empty", "payload": {}}')
    FROM generate_series(1, ${Number(tasks)})))`);
  await sql("VACUUM ANALYZE graphile_worker._private_jobs");
  for (const worker of workers) worker.send(settings);
  while ((await sql("SELECT id FROM graphile_worker._private_jobs ORDER BY id DESC LIMIT 1")).rowCount > 0) await sleep(5);
  const end = now();
  const reports = await Promise.all(workers.map((worker) => ask(worker, "stop")));
  await Promise.all(workers.map((worker) => ask(worker, "next")));
  assert.equal(reports.reduce((sum, { done }) => sum + done, 0), Number(tasks), "each task runs once");
  return end - Math.min(...reports.map(({ first }) => first));
}

async function measure() {
  const utils = await makeWorkerUtils({ connectionString, logger });
  await utils.migrate();
  const sql = (text) => utils.withPgClient((client) => client.query(text));
  const workers = [0, 1].map(() => fork(__filename, process.argv.slice(2)));
  await Promise.all(workers.map((worker) => once(worker, "message")));
  const times = [];
  for (const settings of SETTINGS) times.push(await timeRound(sql, workers.slice(0, settings.processes), settings));
  console.log(Math.min(...times));
  console.error(times.map((time, index) => `${JSON.stringify(SETTINGS[index])}: ${time} s`).join("\n"));
  process.exit();
}

if (process.send) {
  work();
} else if (connectionString) {
  measure();
} else {
  console.log(`${require(`${directory}/package.json`).version} on Node ${process.version}`);
}
