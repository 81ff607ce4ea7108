// The grid of trends, and the nights of one test. The address says what is shown: #test=ID&metric=NAME.
const DATA = JSON.parse(document.getElementById("data").textContent);
const TESTS = new Map(DATA.tests.map((test) => [test.id.toWellFormed(), test]));
const PACKED = new Map(DATA.values);
const MARKS = {
  accepted: ["star", "#16a34a"],
  "OS update": ["diamond", "#0891b2"],
  "test changed": ["triangle-up", "#ea580c"],
  fail: ["x", TONES.fail],
  error: ["square", TONES.error],
  inconclusive: ["circle-open", TONES.inconclusive],
};
const [metricChoice, filter, cells, nights] = ["metric", "filter", "cells", "nights"].map((id) => document.getElementById(id));
const unpacked = new Map();
let shownMetric = null;

async function unpack(text) {
  const binary = atob(text);
  const deflated = new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const count = planes.length / 4;
  return new Float32Array(planes.map((_, index) => planes[(index % 4) * count + (index >> 2)]).buffer);
}

// A metric's value on each night of a test, with NaN where it has none.
async function valuesOf(test, metric) {
  const offset = new Map(test.offsets).get(metric);
  if (offset === undefined) return test.minutes.map(() => NaN);
  if (!unpacked.has(metric)) unpacked.set(metric, unpack(PACKED.get(metric)));
  return [...(await unpacked.get(metric)).subarray(offset, offset + test.minutes.length)];
}

function minutesOf(test) {
  let minutes = 0;
  return test.minutes.map((more) => (minutes += more));
}

const SPAN = DATA.tests.map(minutesOf).reduce(([from, to], all) => [Math.min(from, ...all), Math.max(to, ...all)], [Infinity, 0]);

function linkTo(test, metric) {
  return `#${new URLSearchParams({ ...(test && { test: test.id }), ...(metric && { metric }) })}`;
}

function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  made.append(...children);
  return made;
}

// All lines share their dates. Their height covers a fifth of their level at least, so that noise looks small.
function sparkline(test, metric, values) {
  const known = values.filter(Number.isFinite);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const height = Math.max(high - low, Math.abs(high) / 5) || 1;
  const xs = minutesOf(test).map((minutes) => ((1000 * (minutes - SPAN[0])) / (SPAN[1] - SPAN[0] || 1)).toFixed(0));
  const y = (value) => (50 - (90 * (value - (low + high) / 2)) / height).toFixed(0);
  const points = values.flatMap((value, index) => (Number.isFinite(value) ? [`${xs[index]} ${y(value)}`] : []));
  const steps = test.steps.filter(([name]) => name === metric);
  return svg(
    "svg",
    { viewBox: "0 0 1000 100", preserveAspectRatio: "none", "aria-hidden": true },
    ...steps.map(([, index, isWorse]) => svg("path", { d: `M${xs[index]} 0v100`, class: isWorse ? "worse" : "better" })),
    svg("path", { d: points.length ? `M${points.join(" ")}h1` : "" }),
  );
}

async function cell(test, device, chosen) {
  const made = element("td");
  made.dataset.title = device;
  if (!test) return made;
  const metric = chosen || test.main;
  const values = await valuesOf(test, metric);
  const latest = values.findLast(Number.isFinite);
  const text = [latest === undefined ? "-" : number(latest), test.verdict === "pass" ? "" : test.verdict].join(" ").trim();
  const properties = { href: linkTo(test, chosen), className: test.verdict, tabIndex: -1, ariaLabel: `${test.id}: ${text}` };
  made.append(element("a", properties, text, sparkline(test, metric, values)));
  return made;
}

async function showGrid(metric) {
  const devices = [...new Set(DATA.tests.map((test) => test.device))].sort(collator.compare);
  const rows = [];
  for (const [name, tests] of [...Map.groupBy(DATA.tests, (test) => test.row)].sort(([one], [other]) => collator.compare(one, other))) {
    const own = await Promise.all(devices.map((device) => cell(tests.find((test) => test.device === device), device, metric)));
    const unit = metric ? null : element("div", { className: "faint" }, tests[0].main);
    rows.push(element("tr", {}, element("th", { scope: "row" }, name, unit), ...own));
  }
  const headings = ["test", ...devices].map((name) => element("th", { scope: "col" }, name));
  cells.replaceChildren(element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...rows));
  applyFilter();
}

function applyFilter() {
  for (const row of cells.tBodies[0].rows) {
    row.style.display = row.cells[0].textContent.toLowerCase().includes(filter.value.toLowerCase()) ? "" : "none";
  }
  makeTabStop(visibleLinks()[0]);
}

function visibleLinks() {
  return [...cells.querySelectorAll("a")].filter((link) => link.closest("tr").style.display !== "none");
}

// The whole grid is one stop for the tab key.
function makeTabStop(link) {
  cells.querySelectorAll("a").forEach((one) => (one.tabIndex = one === link ? 0 : -1));
}

cells.onkeydown = (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!by || event.altKey) return;
  const isInLine = (link) => !/Up|Down/.test(event.key) || link.parentNode.cellIndex === event.target.parentNode.cellIndex;
  const links = visibleLinks().filter(isInLine);
  const next = links[links.indexOf(event.target) + by] ?? event.target;
  event.preventDefault();
  makeTabStop(next);
  next.focus();
};

function traces(test, metric, dates, commits, values) {
  const known = values.filter(Number.isFinite);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const y = values.map((value) => (Number.isFinite(value) ? Number(value.toPrecision(4)) : null));
  const all = [{ name: metric, x: dates, y, text: commits.map(plain), mode: "lines+markers", marker: { size: 4 }, line: { color: COLOURS[0], width: 1 } }];
  const limits = new Map(test.limits).get(metric)?.flatMap(([limit, count]) => Array(count).fill(limit));
  if (limits) {
    const visible = limits.some((limit) => limit !== null && isNear(limit, low - Math.abs(low) / 10, high + Math.abs(high) / 10));
    all.push(dashed("limit", dates, limits, TONES.fail, { visible, connectgaps: true }));
  }
  const steps = test.steps.filter(([name]) => name === metric);
  for (const [, index, , text] of steps) all.push(dashed("step", [dates[index], dates[index]], [low, high], GREY, { text: plain(text) }));
  for (const [name, marks] of Map.groupBy(test.marks, ([, name]) => name)) {
    const [symbol, color] = MARKS[name] ?? ["circle", GREY];
    const at = marks.map(([index]) => index);
    const text = marks.map(([, , said]) => plain(said.slice(0, 80)));
    all.push({ name, x: at.map((index) => dates[index]), y: at.map((index) => y[index] ?? (known.length ? low : 0)), text, mode: "markers", marker: { symbol, color, size: 9 } });
  }
  return all;
}

function nightsTable(test, metric, dates, commits, values) {
  const steps = test.steps.filter(([name]) => name === metric).map(([, index, , text]) => [index, "step", text]);
  const marks = Map.groupBy([...steps, ...test.marks], ([index]) => index);
  const headings = ["night (UTC)", "commit", metric ?? "value", "what happened"];
  const rows = dates.map((date, index) => {
    const said = (marks.get(index) ?? []).map(([, name, text]) => (text.startsWith(name) ? text : `${name}: ${text}`));
    const texts = [date, commits[index], Number.isFinite(values[index]) ? number(values[index]) : "", said.join(". ")];
    const row = element("tr", {}, ...texts.map((text) => element("td", {}, text)));
    headings.forEach((heading, column) => (row.cells[column].dataset.title = heading));
    return row;
  });
  const head = element("thead", {}, element("tr", {}, ...headings.map((text) => element("th", {}, text))));
  const table = element("table", {}, head, element("tbody", {}, ...rows.reverse()));
  return element("div", { className: "scrolls", tabIndex: 0, role: "region", ariaLabel: "Each night" }, table);
}

async function showNights(id, chosen) {
  const test = TESTS.get(id);
  const metric = chosen || test?.main;
  const values = test && (await valuesOf(test, metric));
  emptied(nights).hidden = id === null;
  cells.querySelector("[aria-current]")?.removeAttribute("aria-current");
  if (id === null) return;
  nights.append(element("h2", {}, id));
  if (test) {
    const link = [...cells.querySelectorAll("a")].find((one) => one.hash === linkTo(test, chosen));
    const dates = minutesOf(test).map((minutes) => new Date(minutes * 60000).toISOString().slice(0, 16).replace("T", " "));
    const commits = test.commits.split(" ");
    const all = traces(test, metric ?? "value", dates, commits, values);
    link.ariaCurrent = "true";
    makeTabStop(link);
    nights.append(element("button", { onclick: () => link.focus() }, "Back to its cell"));
    chart(nights, "trend", null, all, { height: 300, xaxis: axis("", { type: "date" }), yaxis: axis(plain(metric ?? "")) }, offChart(all));
    nights.append(nightsTable(test, metric, dates, commits, values));
  } else {
    nights.append(element("p", {}, "This page has no such test. It may have been renamed, or have had no night in these dates."));
  }
  focusOn(nights);
}

async function showAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const metric = PACKED.has(asked.get("metric")) ? asked.get("metric") : "";
  if (metric !== shownMetric) await showGrid((shownMetric = metricChoice.value = metric));
  await showNights(asked.get("test"), metric);
}

metricChoice.append(new Option("each test's main one", ""), ...[...PACKED.keys()].map((name) => new Option(name, name)));
metricChoice.onchange = () => (location.hash = linkTo(null, metricChoice.value));
filter.oninput = applyFilter;
document.querySelectorAll("nav button").forEach((button) => (button.onclick = () => focusOn(document.getElementById(button.dataset.to))));
let showing = showAddress();
window.onhashchange = () => (showing = showing.then(showAddress));
// A link to what is shown already changes no address.
document.addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && focusOn(nights));
