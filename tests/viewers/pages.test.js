// Uses the pages in Chromium as a person would, with the mouse and the keyboard.
import assert from "node:assert/strict";
import fs from "node:fs";
import {after, test} from "node:test";

import puppeteer from "puppeteer-core";

import {duringStall, lockfilter, run, save, savedIncident, scratch} from "./support.js";

const browser = await puppeteer.launch({
  executablePath: `${run("sh", "-c", "command -v chromium")}`.trim(),
  args: ["--disable-gpu", "--disable-quic", "--disable-component-update", ...process.getuid() === 0 ? ["--no-sandbox"] : []],
  pipe: true,
});
after(() => browser.close());

const saved = JSON.parse(fs.readFileSync(savedIncident));

// Incident N starts N minutes after the first, and is on the disk if N divides by 3.
const incident = (n, changes) => ({...saved, id: `incident-${n}`, started: new Date(Date.UTC(2026, 0, 1, 0, n)).toISOString(),
    duration_ns: saved.duration_ns + n * 1e6, cause: n % 3 === 0 ? "disk" : saved.cause, summary: `story ${n}`, ...changes});
const pageOf = documents => lockfilter("report", "-i", save(JSON.stringify(documents), "json"), "--format", "html");
const many = pageOf(Array.from({length: 53}, (_, n) => incident(n)));

// Calls `use` with the open page, which must neither throw nor load anything.
async function inPage(html, use, viewport = {width: 1200, height: 900}) {
  const page = await browser.newPage(), problems = [], address = `file://${save(html, "html")}`;
  page.on("pageerror", error => problems.push(error.message));
  page.on("request", request => request.url().startsWith(address) || problems.push(request.url()));
  await page.setViewport(viewport);
  await page.goto(address);
  page.texts = selector => page.$$eval(selector, all => all.map(each => each.textContent));
  page.shows = summary => page.waitForFunction(text => document.querySelector("h2").textContent === text, {}, summary);
  await use(page);
  assert.deepEqual(problems, []);
  await page.close();
}

test("an incident has an address, which survives a reload and Back", () => inPage(many, async page => {
  await page.shows("story 52");
  await page.click("#list tbody tr:nth-child(3) td:nth-child(2)");
  await page.shows("story 50");
  assert.match(page.url(), /#incident-50$/);
  await page.reload();
  await page.shows("story 50");
  assert.match((await page.texts("#summary"))[0], /File: .*\.json$/);
  await page.goBack();
  await page.shows("story 52");
}));

test("incidents are ranked, sorted and filtered, and no bar hides another", () => inPage(many, async page => {
  assert.deepEqual(await page.texts("#ranking td:is(:nth-child(2), :nth-child(6))"), ["35", "cpu-quota", "18", "disk"]);
  await page.click("#ranking tbody tr:nth-child(2) td:nth-child(3)");
  assert.deepEqual([...new Set(await page.texts("#list td:last-child"))], ["disk"]);
  await page.click("#list th:first-child button");
  assert.equal((await page.texts("#list a"))[0], "2026-01-01T00:00:00.000Z");
  await page.type("#filter", "STORY T00:5");
  assert.deepEqual(await page.texts("#list a"), ["2026-01-01T00:51:00.000Z"]);

  const bars = await page.$$eval("#history a", all => all.map(bar => [bar.getBoundingClientRect().left, bar.getBoundingClientRect().right]));
  assert.equal(bars.length, 53);
  assert.ok(bars.every(([left], i) => i === 0 || left >= bars[i - 1][1]));
}));

test("a double click opens one row, and the figures of the last go", () => inPage(many, async page => {
  await page.hover("#graph .key:nth-child(2)");
  assert.match((await page.texts("#detail"))[0], /% of all/);
  await page.click("#list tbody tr:nth-child(30)", {count: 2, delay: 50});
  await page.shows("story 23");
  assert.doesNotMatch((await page.texts("#detail"))[0], /% of all/);
}));

test("an incident's sentence, lanes and graph tell one story", () => inPage(pageOf([saved]), async page => {
  assert.match((await page.texts("h2"))[0], /^backup .* is throttled/);
  assert.deepEqual(await page.texts("#remedy"), ["Try: raise that limit, on the cgroup of backup[243] or on one above it"]);
  assert.deepEqual(await page.texts("#lanes :is(.role, .name)"),
                   ["victim", "frontend[242]", "holder", "mover[245]", "holder", "linker[244]", "root", "backup[243]"]);
  const [inLane, sampled] = await page.$$eval(".lane.root span", bars => {
    const width = some => some.reduce((sum, bar) => sum + parseFloat(bar.style.width), 0);
    return [width(bars.filter(bar => bar.title.startsWith("throttled"))), width(bars)];
  });
  const inGraph = parseFloat((await page.texts("#legend span")).find(text => text.startsWith("throttled")).split(" ")[1]);
  assert.ok(Math.abs(100 * inLane / sampled - inGraph) < 5, `${inLane} of ${sampled}, and ${inGraph}`);
  assert.match((await page.texts("#waiting"))[0], /7\.89 s of waiting, which is the sum/);
}));

test("a victim with no holder is not shown as one", () => {
  const victim = {...saved.chains[0].links[0], cause: "disk", waits_for: {kind: "disk", object: "vda", description: "the disk vda"}};
  const alone = incident(0, {root: null, locks: [], chains: [{...saved.chains[0], links: [victim]}], timeline: [saved.timeline[0]]});
  return inPage(pageOf([alone]), async page => {
    assert.deepEqual(await page.texts("#lanes .role"), ["victim"]);
    assert.deepEqual(await page.texts("#graph .key"), ["all", "the disk vda", "no known holder", "victim frontend"]);
    assert.deepEqual(await page.texts("#legend span"), ["state not known 100.0%"]);
  });
});

test("a search marks the boxes that hide small matches, and lists the function", () => {
  const holder = (stack, blamed_ns) => ({...saved.locks[2].holders[0], stack, blamed_ns});
  const holders = [holder(["large", "parent"], 1e9), ...Array.from({length: 20}, (_, n) => holder(["needle", `small${n}`, "parent"], 1e5))];
  const lock = {...saved.locks[2], holders, unknown_ns: 0, handoff_ns: 0};
  return inPage(pageOf([incident(0, {locks: [lock], chains: []})]), async page => {
    await page.emulateMediaFeatures([{name: "prefers-color-scheme", value: "dark"}]);
    await page.keyboard.type("/needle");
    assert.deepEqual(await page.texts("#graph .hides-match"), ["parent"]);
    assert.deepEqual(await page.texts("#functions td"), ["2 ms, 0.2%", "2 ms, 0.2%", "needle"]);
    const looks = await page.$$eval("#graph button", all => all.map(box => {
      const {color, backgroundColor, opacity} = getComputedStyle(box), lightest = rgb => Math.max(...rgb.match(/\d+/g));
      return lightest(backgroundColor) - lightest(color) > 180 && opacity === "1";
    }));
    assert.deepEqual([...new Set(looks)], [true]);
  });
});

test("it fits a phone, and the keyboard reaches a row and the widest box", () => inPage(many, async page => {
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375);
  const focused = () => page.evaluate(() => document.activeElement.textContent);
  await page.focus("#list th:last-child button");
  for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await page.shows("story 51");
  await page.focus("#reset");
  for (const key of ["Tab", "ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  assert.equal(await focused(), "mover");
  assert.equal((await page.texts("#graph .outer")).length, 2);
  await page.keyboard.press("Tab");
  assert.equal(await focused(), "Functions");
}, {width: 375, height: 700}));

test("it stays usable with 10,000 incidents, and with none", async () => {
  const small = {locks: [], chains: [saved.chains[0]], timeline: [saved.timeline[0]]};
  await inPage(pageOf(Array.from({length: 10_000}, (_, n) => incident(n, small))), async page => {
    assert.deepEqual(await page.texts("#count"), ["Showing 100 of 10,000 incidents"]);
    assert.ok(await page.$$eval("*", all => all.length) < 2000);
    await page.type("#filter", "01-07T22:30");
    await page.click("#list tbody tr");
    await page.shows("story 9990");
  });
  fs.mkdirSync(`${scratch}/none`);
  await inPage(lockfilter("report", "-i", `${scratch}/none`, "--format", "html"), async page => {
    await page.keyboard.press("Escape");
    await page.setViewport({width: 375, height: 700});
    assert.equal(await page.evaluate(() => document.body.innerText), "No incidents");
  });
});

test("blame and why have that page too", async () => {
  for (const command of [["blame", "--duration", "300ms"], ["why"]]) {
    await inPage(await duringStall("stuck", pid => lockfilter(...command, "-p", pid, "--format", "html")), async page => {
      assert.match((await page.texts("h2"))[0], /^sleeper holds pipe_inode_info::mutex/);
      assert.match((await page.texts("#lanes .role.root + .name"))[0], /^sleeper\[/);
      assert.equal((await page.$$(".lane.root span")).length > 0, true);
      assert.ok((await page.texts("#graph .kernel")).includes("do_splice"));
    });
  }
});
