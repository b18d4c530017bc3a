import {execFileSync, spawn} from "node:child_process";
import {once} from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

export const {SOURCE_DIR: source, BINARY_DIR: build} = process.env;
export const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "viewers-"));
process.on("exit", () => fs.rmSync(scratch, {recursive: true}));

export const savedIncident = `${source}/tests/released/incident-1.json`;

export const run = (program, ...words) => execFileSync(program, words, {maxBuffer: 1 << 30, stdio: "pipe"});
export const lockfilter = (...words) => run(`${build}/lockfilter`, ...words);

let files = 0;
export function save(bytes, extension) {
  const file = `${scratch}/${++files}.${extension}`;
  fs.writeFileSync(file, bytes);
  return file;
}

// Calls `look` with the process ID of the victim of one of examples/stalls.cpp.
export async function duringStall(name, look) {
  const stall = spawn(`${build}/examples/stalls`, [name], {stdio: ["ignore", "pipe", "inherit"]});
  try {
    await once(stall.stdout, "data");
    return look(`${stall.pid}`);
  } finally {
    stall.kill();
  }
}
