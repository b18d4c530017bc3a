// The page has either incidents, of which its address names one, or one answer of blame or why.
const {answer, incidents, ranking, warnings} = JSON.parse(find("#data").textContent);
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const lengthOf = incident => time(incident.duration) + (incident.isOngoing ? " so far" : "");
const addressOf = incident => `#${encodeURIComponent(incident.id)}`;
const longestOf = some => some.reduce((one, other) => other.duration > one.duration ? other : one);

function showStory(story, summary, problems) {
  find("#story").hidden = false;
  find("h2").textContent = story.summary;
  find("#remedy").textContent = story.remedy && `Try: ${story.remedy}`;
  find("#summary").textContent = summary;
  find("#problems").replaceChildren(...problems.map(problem => element("li", problem)));
  showLanes(story);
  showFlameGraph(story.flameGraph);
  find("#waiting").textContent = `The graph divides ${time(root.total)} of waiting, which is the sum over all who waited.`;
}

function summaryOf(incident) {
  const what = incident.isStorm ? "lost time to short waits" : "stalled";
  const when = incident.repeats > 1 ? `${incident.repeats} times in` : "for";
  return `${plural(incident.victims, "task")} ${what} ${when} ${lengthOf(incident)} on ${incident.host}, ` +
      `from ${incident.started}. Linux ${incident.kernel}. File: ${incident.file}`;
}

// A table whose headings sort it. A column is its heading, the key to sort by, and what to show for a row.
class SortedTable {
  constructor(table, columns, key, onSort) {
    Object.assign(this, {table, columns, key, isDescending: true});
    const row = table.tHead.insertRow();
    for (const [heading, own] of columns) {
      row.appendChild(element("th")).append(element("button", heading, {onclick: () => {
        this.isDescending = this.key !== own || !this.isDescending;
        this.key = own;
        onSort();
      }}));
    }
  }

  // `control` makes the link or the button that a row's first cell has. A click anywhere in the row is one on that.
  show(values, maxRows, control) {
    const {table, columns, key} = this, sign = this.isDescending ? -1 : 1;
    columns.forEach(([, own], i) => {
      table.tHead.rows[0].cells[i].ariaSort = own !== key ? null : this.isDescending ? "descending" : "ascending";
    });
    const sorted = values.toSorted((a, b) => sign * ((a[key] > b[key]) - (a[key] < b[key]))).slice(0, maxRows);
    table.tBodies[0].replaceChildren(...sorted.map(value => {
      const [first, ...rest] = columns.map(([, own, show]) => show ? show(value) : value[own]);
      const link = control(value, first), row = tableRow([link, ...rest]);
      return Object.assign(row, {value, onclick: ({target}) => target === link || link.click()});
    }));
  }

  mark(isChosen) {
    for (const row of this.table.tBodies[0].rows) row.classList.toggle("chosen", isChosen(row.value));
  }
}

const rowsAtOnce = 100, barsInHistory = 60;
let list, ranks, chosen, chosenRank = null, maxRows = rowsAtOnce;

function showList() {
  const words = find("#filter").value.toLowerCase().split(/\s+/);
  const shown = incidents.filter(incident => {
    const text = [incident.started, incident.host, incident.lockClass, incident.root, incident.cause, incident.summary]
        .join(" ").toLowerCase();
    return (chosenRank === null || ranking[incident.rank] === chosenRank) && words.every(word => text.includes(word));
  });
  list.show(shown, maxRows, (incident, text) => element("a", text, {href: addressOf(incident)}));
  list.mark(incident => incident === chosen);
  find("#count").value = `Showing ${Math.min(shown.length, maxRows)} of ${plural(shown.length, "incident")}`;
  find("#more").hidden = shown.length <= maxRows;
}

function showRanking() {
  ranks.show(ranking, rowsAtOnce, (rank, text) => element("button", text, {title: "List only these", onclick: () => {
    chosenRank = rank === chosenRank ? null : rank;
    ranks.mark(each => each === chosenRank);
    showList();
  }}));
  ranks.mark(each => each === chosenRank);
}

// Each bar is for an equal span of time, so that none hides another.
function showHistory() {
  const [first, last] = [incidents[0].started, incidents.at(-1).started];
  find("#earliest").textContent = first;
  find("#latest").textContent = last;
  const spans = Array.from({length: barsInHistory}, () => []), length = Date.parse(last) - Date.parse(first) + 1;
  for (const incident of incidents)
    spans[Math.floor(barsInHistory * (Date.parse(incident.started) - Date.parse(first)) / length)].push(incident);
  const stalledIn = span => span.reduce((sum, incident) => sum + incident.stalled, 0);
  // A hang can be a million times as long as a stall.
  const heightOf = span => Math.log1p(stalledIn(span) / 1e8), highest = Math.max(...spans.map(heightOf));
  find("#history").append(...spans.map(span => {
    if (span.length === 0) return element("span");
    const title = `${plural(span.length, "incident")} from ${span[0].started}, stalled for ${time(stalledIn(span))}`;
    const bar = element("a", "", {href: addressOf(longestOf(span)), title, tabIndex: -1, span});
    bar.style.height = percent(heightOf(span), highest);
    return bar;
  }));
}

function showChosen() {
  const named = incidents.find(incident => addressOf(incident) === location.hash);
  chosen = named ?? longestOf(incidents);
  list.mark(incident => incident === chosen);
  for (const bar of find("#history").children) bar.classList.toggle("chosen", bar.span?.includes(chosen) === true);
  const lacking = named || location.hash === "" ? [] : ["This page lacks the incident in its address, so this is its longest."];
  showStory(chosen, summaryOf(chosen), [...lacking, ...chosen.warnings]);
}

function showIncidents() {
  const alike = [["Class", "lockClass"], ["Root", "root"], ["Cause", "cause"]];
  ranks = new SortedTable(find("#ranking"), [["Stalled", "stalled", rank => time(rank.stalled)], ["Count", "count"],
      ["Longest", "longest", rank => time(rank.longest)], ...alike, ["Hosts", "hosts"]], "stalled", showRanking);
  list = new SortedTable(find("#list"), [["Started", "started"], ["Host", "host"], ["Length", "duration", lengthOf],
      ["Victims", "victims"], ...alike], "started", showList);
  find("#overview").hidden = incidents.length < 2;
  find("#filter").oninput = showList;
  find("#more").onclick = () => {
    maxRows *= 2;
    showList();
  };
  window.onhashchange = showChosen;
  showHistory();
  showRanking();
  showList();
  showChosen();
  // Only now. A list that moved at a click would take the second of a double click for another row.
  const row = find("#list .chosen");
  if (row) row.closest(".scroller").scrollTop = row.offsetTop - 100;
}

find("#warnings").append(...warnings.map(warning => element("li", warning)));
if (answer) {
  document.title = `lockfilter ${answer.command}`;
  showStory(answer, answer.command === "why" ? "One snapshot. Each lane goes back to when its task last ran."
                                             : `Watched for ${time(answer.duration)}.`, []);
} else if (incidents.length === 0) {
  document.title = "No incidents";
} else {
  document.title = `${plural(incidents.length, "incident")} on ${plural(new Set(incidents.map(each => each.host)).size, "host")}`;
  showIncidents();
}
find("h1").textContent = document.title;
