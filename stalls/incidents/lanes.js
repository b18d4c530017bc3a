// Draws each task's states over time, in the colours of the flame graph.
const colours = new Map([["waiting", "#e5605a"], ...states]);

function showLanes({lanes, duration}) {
  const seen = new Set();
  find("#lanes").replaceChildren();
  for (const {name, container, role, stretches} of lanes) {
    const lane = element("div", "", {className: `lane ${role}`});
    for (const [begin, end, state] of stretches) {
      const bar = lane.appendChild(element("span", "", {title: `${state} for ${time(end - begin)}, from ${time(begin)}`}));
      Object.assign(bar.style, {left: percent(begin, duration), width: percent(end - begin, duration), background: colours.get(state)});
      seen.add(state);
    }
    find("#lanes").append(element("div", role, {className: `role ${role}`}),
                          element("div", container ? `${name} ${container}` : name, {className: "name"}), lane);
  }
  const axis = find("#lanes").appendChild(element("div", "", {className: "axis"}));
  axis.append(element("span", "0"), element("span", time(duration / 2)), element("span", time(duration)));

  find("#states").replaceChildren();
  for (const state of seen) {
    const key = find("#states").appendChild(element("span", state === "waiting" ? "waiting for a lock" : state));
    key.style.background = colours.get(state);
  }
  find("#states").append("Hatched time was not sampled.");
}
