// Other people's readers get the same story from pprof and trace as our JSON tells.
import assert from "node:assert/strict";
import fs from "node:fs";
import {test} from "node:test";

import "@paulirish/trace_engine/analyze-trace.mjs";  // It supplies what Node.js lacks of a browser.
import {TraceModel} from "@paulirish/trace_engine";

import {build, duringStall, lockfilter, run, save, savedIncident, scratch} from "./support.js";

const go = `${build}/go/usr/lib`;
const pprof = (profile, ...options) =>
    `${run(`${go}/${fs.readdirSync(go).sort().at(-1)}/pkg/tool/linux_amd64/pprof`, ...options, save(profile, "pb.gz"))}`;

async function inChrome(trace) {
  const model = TraceModel.Model.createWithAllHandlers();
  await model.parse(JSON.parse(trace).traceEvents);
  const {Renderer, Flows} = model.parsedTrace().data;
  const threads = [...Renderer.processes.values()].flatMap(process => [...process.threads.values()]);
  const outermost = thread => [...thread.tree.roots].map(node => node.entry);
  return {flows: Flows.flows, thread: name => threads.find(thread => thread.name === name), outermost};
}

const sum = numbers => numbers.reduce((a, b) => a + b, 0);
const blame = save(await duringStall("chain", pid => lockfilter("blame", "-p", pid, "--duration", "1s", "--format", "json")), "json");
const answer = JSON.parse(fs.readFileSync(blame));

test("pprof has the waiting of blame, by holder", () => {
  const top = pprof(lockfilter("report", "-i", blame, "--format", "pprof"), "-top", "-cum", "-unit=ns", "-nodefraction=0");
  const blamed = sum(answer.locks.flatMap(lock => lock.holders).filter(holder => holder.comm === "middle").map(holder => holder.blamed_ns));
  assert.ok(blamed > 0);
  assert.match(top, new RegExp(` ${blamed}ns +[0-9.]+% +middle\n`));
});

test("pprof has the chains of why and of an incident", async () => {
  const why = await duringStall("stuck", pid => lockfilter("why", "-p", pid, "--format", "pprof"));
  assert.match(pprof(why, "-traces"), /state: +sleeping\n[^]* do_splice\n[^]* sleeper\n +pipe_inode_info::mutex/);
  assert.match(pprof(lockfilter("report", "-i", savedIncident, "--format", "pprof"), "-traces"), /backup\n +linker\n +mover\n/);
});

test("a trace of blame has a track for each lane and an arrow for each wake-up", async () => {
  const {thread, outermost, flows} = await inChrome(lockfilter("report", "-i", blame, "--format", "trace"));
  const waits = outermost(thread("victim")).filter(slice => slice.name === "waiting for a lock");
  const states = answer.timeline.find(lane => lane.comm === "victim").states.filter(each => each.state === "waiting");
  assert.ok(states.length > 0);
  assert.equal(Math.round(1000 * sum(waits.map(slice => slice.dur))), sum(states.map(each => each.end_ns - each.begin_ns)));

  const tidOf = comm => answer.timeline.find(lane => lane.comm === comm).tid;
  assert.ok(answer.wakes.some(wake => wake.from_tid === tidOf("middle") && wake.to_tid === tidOf("victim")));
  assert.deepEqual(flows.map(([from, to]) => [from.tid, to.tid]), answer.wakes.map(wake => [wake.from_tid, wake.to_tid]));
});

test("a trace of why or of an incident has each task of the chain", async () => {
  const why = await inChrome(await duringStall("stuck", pid => lockfilter("why", "-p", pid, "--format", "trace")));
  assert.deepEqual(why.outermost(why.thread("sleeper")).map(slice => slice.name), ["sleeping"]);
  const incident = await inChrome(lockfilter("report", "-i", savedIncident, "--format", "trace"));
  assert.ok(incident.outermost(incident.thread("backup")).some(slice => slice.name === "throttled"));
  assert.deepEqual(incident.outermost(incident.thread("frontend")).map(slice => slice.name), ["waiting for a lock"]);
});

test("a recording is a flame chart in a trace, and a profile in pprof", async () => {
  const recording = `${scratch}/perf.data`;
  await duringStall("smaps", pid => lockfilter("record", "lock_held(mmap_lock):W", "-g", "-N", "-p", pid, "--duration", "1s", "-o", recording));
  assert.match(pprof(lockfilter("report", "-i", recording, "--format", "pprof"), "-traces"), /comm: +app\n[^]* main\n/);
  const {thread, outermost} = await inChrome(lockfilter("report", "-i", recording, "--format", "trace"));
  assert.deepEqual([...new Set(outermost(thread("app")).map(slice => slice.name))], ["mmap_lock"]);
  assert.equal(thread("app").tree.maxDepth > 5, true);
});
