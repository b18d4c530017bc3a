// Draws a flame graph in the elements of flame_graph_parts.html.
"use strict";
const find = selector => document.querySelector(selector);
const states = [["running", "#f6a55f"], ["sleeping", "#8fbcf0"], ["preempted", "#ecd94f"],
                ["throttled", "#e58fd0"], ["state not known", "#b8c0cc"]];
const graph = find("#graph"), search = find("#search"), rowHeight = 20;

const hint = "Click a box to zoom in, or use the arrow keys and Enter. Callers are above their callees.";

let profile, boxes, root, zoomed, functions;

const percent = (part, whole) => `${(whole ? 100 * part / whole : 0).toFixed(1)}%`;

function time(ns) {
  const [unit, size] = [["s", 1e9], ["ms", 1e6], ["\u00b5s", 1e3]].find(([, size]) => ns >= size) ?? ["ns", 1];
  return `${Number((ns / size).toPrecision(3))} ${unit}`;
}

const amount = weight => profile.isTime ? time(weight) : weight.toLocaleString("en");

function stateShares(box) {
  return states.map(([name, colour], i) => ({name, colour, weight: box.weights[i]})).filter(s => s.weight > 0);
}

function describe(box) {
  const shares = stateShares(box).map(s => `${percent(s.weight, box.total)} ${s.name}`);
  const name = box.origin === "key" ? box.name : `${box.name} (${box.origin})`;
  return `${name}: ${amount(box.total)}, ${percent(box.total, root.total)} of all (${shares.join(", ")})`;
}

// Each state colours its share of the box's width.
function stripes(box) {
  let before = 0;
  const stops = stateShares(box).map(
      s => `${s.colour} ${percent(before, box.total)} ${percent(before += s.weight, box.total)}`);
  return `linear-gradient(to right, ${stops.join(", ")})`;
}

function element(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), {textContent: text, ...properties});
}

function tableRow(cells) {
  const row = element("tr");
  for (const cell of cells) row.insertCell().append(cell);
  return row;
}

const isSought = name => search.value !== "" && name.toLowerCase().includes(search.value.toLowerCase());

// Gives each box the weight of the matches in it and below it. A box comes after its parent.
function markMatches() {
  for (const box of boxes) box.matched = 0;
  for (const box of boxes.toReversed()) {
    box.isMatch = isSought(box.name);
    if (box.isMatch) box.matched = box.total;
    if (box.parent) box.parent.matched += box.matched;
  }
}

// The self and total weight of each function. One that calls itself counts once for each stack.
function sumFunctions() {
  const sums = new Map();
  for (const pending = [[root, true]]; pending.length > 0;) {
    const [box, enters] = pending.pop();
    const sum = sums.get(box.nameIndex) ?? {box, self: 0, total: 0, depth: 0};
    sums.set(box.nameIndex, sum);
    sum.depth += enters ? 1 : -1;
    if (!enters) continue;
    sum.self += box.children.reduce((left, child) => left - child.total, box.total);
    if (sum.depth === 1) sum.total += box.total;
    pending.push([box, false]);
    for (const child of box.children) pending.push([child, true]);
  }
  return [...sums.values()].filter(sum => sum.box.origin !== "key").sort((a, b) => b.self - a.self || b.total - a.total);
}

function listFunctions() {
  const maxRows = 50, share = weight => `${amount(weight)}, ${percent(weight, root.total)}`;
  const listed = functions.filter(sum => search.value === "" || isSought(sum.box.name)).slice(0, maxRows);
  find("#functions tbody").replaceChildren(...listed.map(sum => tableRow([share(sum.self), share(sum.total), sum.box.name])));
  find("#functions").hidden = functions.length === 0;
}

function draw() {
  const hadFocus = graph.contains(document.activeElement);
  const drawn = document.createDocumentFragment();
  let rows = 0;
  const place = (box, row, left, width) => {
    const button = drawn.appendChild(element("button", box.name, {value: box.id, tabIndex: box === zoomed ? 0 : -1}));
    button.classList.toggle("match", box.isMatch);
    button.classList.add(box.origin);
    button.classList.toggle("enters", box.origin === "kernel" && box.parent.origin === "user");
    Object.assign(button.style, {top: `${row * rowHeight}px`, left: `${100 * left}%`, width: `${100 * width}%`,
                                 background: stripes(box)});
    rows = Math.max(rows, row + 1);
    return button;
  };

  const outer = [];
  for (let box = zoomed.parent; box; box = box.parent) outer.unshift(box);
  outer.forEach((box, row) => place(box, row, 0, 1).classList.add("outer"));
  const narrowest = 1.5 / graph.clientWidth, narrowestToRead = 20 / graph.clientWidth;
  for (const pending = [[zoomed, outer.length, 0]]; pending.length > 0;) {
    let [box, row, left] = pending.pop();
    const button = place(box, row, left, box.total / zoomed.total);
    for (const child of box.children) {
      const width = child.total / zoomed.total;
      if (width >= narrowest) pending.push([child, row + 1, left]);
      if (width < narrowestToRead && child.matched > 0) button.classList.add("hides-match");
      left += width;
    }
  }
  graph.replaceChildren(drawn);
  graph.style.height = `${rows * rowHeight}px`;
  if (hadFocus) buttonOf(zoomed).focus({preventScroll: true});
}

function showSearch() {
  markMatches();
  draw();
  listFunctions();
  graph.classList.toggle("searching", search.value !== "");
  find("#matched").value = search.value === "" ? "" : `${percent(root.matched, root.total)} matched`;
  if (search.value !== "") find("#functions").open = true;
}

function zoom(box) {
  zoomed = box;
  draw();
}

const buttonOf = box => box && graph.querySelector(`button[value="${box.id}"]`);

// The graph is one stop for Tab. Down leads to the widest callee.
function neighbour(box, key) {
  const siblings = box.parent?.children ?? [box], place = siblings.indexOf(box);
  return {ArrowUp: box.parent, ArrowDown: box.children.find(buttonOf), ArrowLeft: siblings[place - 1],
          ArrowRight: siblings[place + 1]}[key];
}

function showFlameGraph(data) {
  profile = data;
  boxes = profile.boxes.map(([, name, ...weights], id) =>
      ({id, nameIndex: name, name: profile.names[name][0], origin: ["key", "user", "kernel"][profile.names[name][1]], weights,
        total: weights.reduce((a, b) => a + b), children: []}));
  root = boxes[0];
  for (const box of boxes.slice(1)) {
    box.parent = boxes[profile.boxes[box.id][0]];
    box.parent.children.push(box);
  }
  for (const box of boxes) box.children.sort((a, b) => b.total - a.total);

  find("#legend").replaceChildren();
  for (const {name, colour, weight} of stateShares(root)) {
    find("#legend").appendChild(element("span", `${name} ${percent(weight, root.total)}`)).style.background = colour;
  }
  if (boxes.some(box => box.origin === "user")) {
    const sample = find("#legend").appendChild(element("span", "user code is pale"));
    sample.className = "user";
    sample.style.background = states[0][1];
  }
  find("#detail").textContent = hint;
  functions = sumFunctions();
  zoomed = root;
  showSearch();
}

graph.onclick = ({target}) => { if (target !== graph) zoom(boxes[target.value]); };
for (const type of ["mouseover", "focusin"]) {
  graph.addEventListener(type, ({target}) => {
    if (target !== graph) find("#detail").textContent = describe(boxes[target.value]);
  });
}
graph.onkeydown = event => {
  if (!event.key.startsWith("Arrow") || event.altKey) return;
  event.preventDefault();
  buttonOf(neighbour(boxes[event.target.value], event.key))?.focus();
};
find("#reset").onclick = () => zoom(root);
search.oninput = showSearch;
window.onresize = () => root && draw();
document.onkeydown = event => {
  if (event.key === "Escape" && root) zoom(root);
  if (event.key === "/" && event.target.tagName !== "INPUT") {
    event.preventDefault();
    search.focus();
  }
};
