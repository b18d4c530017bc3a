// Draws a flame graph in the elements of flame_graph_parts.html.
"use strict";
const find = selector => document.querySelector(selector);
const states = [["running", "#f6a55f"], ["sleeping", "#8fbcf0"], ["preempted", "#ecd94f"],
                ["throttled", "#e58fd0"], ["off-CPU", "#b8c0cc"]];
const graph = find("#graph"), search = find("#search"), rowHeight = 20;

let profile, boxes, root, zoomed;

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

function element(tag, text) {
  return Object.assign(document.createElement(tag), {textContent: text});
}

const matches = box => search.value !== "" && box.name.toLowerCase().includes(search.value.toLowerCase());

function matchedWeight() {
  let weight = 0;
  for (const pending = [root]; pending.length > 0;) {
    const box = pending.pop();
    if (matches(box)) weight += box.total;
    else for (const child of box.children) pending.push(child);
  }
  return weight;
}

function draw() {
  const drawn = document.createDocumentFragment();
  let rows = 0;
  const place = (box, row, left, width) => {
    const button = drawn.appendChild(element("button", box.name));
    button.value = box.id;
    button.classList.toggle("match", matches(box));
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
  const narrowest = 1.5 / graph.clientWidth;
  for (const pending = [[zoomed, outer.length, 0]]; pending.length > 0;) {
    let [box, row, left] = pending.pop();
    place(box, row, left, box.total / zoomed.total);
    for (const child of box.children) {
      const width = child.total / zoomed.total;
      if (width >= narrowest) pending.push([child, row + 1, left]);
      left += width;
    }
  }
  graph.replaceChildren(drawn);
  graph.style.height = `${rows * rowHeight}px`;
  graph.classList.toggle("searching", search.value !== "");
  find("#matched").value = search.value === "" ? "" : `${percent(matchedWeight(), root.total)} matched`;
}

function zoom(box) {
  zoomed = box;
  draw();
}

function showFlameGraph(data) {
  profile = data;
  boxes = profile.boxes.map(([, name, ...weights], id) =>
      ({id, name: profile.names[name][0], origin: ["key", "user", "kernel"][profile.names[name][1]], weights,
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
  zoom(root);
}

graph.onclick = ({target}) => { if (target !== graph) zoom(boxes[target.value]); };
for (const type of ["mouseover", "focusin"]) {
  graph.addEventListener(type, ({target}) => {
    if (target !== graph) find("#detail").textContent = describe(boxes[target.value]);
  });
}
find("#reset").onclick = () => zoom(root);
search.oninput = window.onresize = draw;
document.onkeydown = event => {
  if (event.key === "Escape") zoom(root);
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
};
