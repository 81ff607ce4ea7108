// A result's profile. Every time here is a median, and every share is a part of the same whole.

const total = (values) => values.reduce((sum, value) => sum + value, 0);

// Whole percentages that sum to 100. Those that lost the most in rounding down are rounded up.
function shares(times_ms, unattributed_ms) {
  const named = Object.entries(times_ms).map(([name, ms]) => [name || "kernel", ms]);
  const others = named.length > 7 ? [["others", total(named.splice(6).map(([, ms]) => ms))]] : [];
  const parts = [...named, ...others, ["in no node", unattributed_ms]];
  const whole_ms = total(parts.map(([, ms]) => ms));
  if (!whole_ms) return "no time was recorded";
  const exact = parts.map(([, ms]) => (100 * ms) / whole_ms);
  const percents = exact.map(Math.floor);
  const byLoss = [...exact.keys()].sort((a, b) => (exact[b] % 1) - (exact[a] % 1));
  for (const at of byLoss.slice(0, 100 - total(percents))) percents[at] += 1;
  return parts.map(([name], at) => `${name} ${percents[at]} %`).join(", ");
}

function timeline(parent, phase, entries) {
  const byOperator = new Map();
  let at_ms = 0;
  for (const entry of [...entries].sort((a, b) => a.start_ms - b.start_ms)) {
    if (!byOperator.has(entry.op)) byOperator.set(entry.op, []);
    byOperator.get(entry.op).push({ ...entry, at_ms });
    at_ms += entry.time_ms;
  }
  const lane = (entry) => plain(entry.provider + (entry.time_is === "wall" ? "" : `, ${entry.time_is}`));
  const describe = (entry) => [`${entry.node}: ${number(entry.time_ms)} ms`, entry.input_shapes.join(" ")].map(plain).join("<br>");
  const traces = [...byOperator].map(([op, nodes], index) => ({
    type: "bar", orientation: "h", name: op || "kernel", hoverinfo: "text+name", hovertext: nodes.map(describe),
    base: nodes.map((node) => node.at_ms), x: nodes.map((node) => node.time_ms), y: nodes.map(lane),
    marker: { color: COLOURS[index % COLOURS.length], line: { color: themed("card"), width: 0.5 } },
  }));
  const layout = {
    barmode: "overlay", height: 60 + 45 * new Set(entries.map(lane)).size,
    xaxis: axis("ms", { rangemode: "tozero" }), yaxis: axis("", { fixedrange: true, type: "category" }),
  };
  chart(parent, `timeline-${phase}`, null, traces, layout, "Each node's median time, in the order in which the nodes ran. Drag to zoom.");
}

async function downloadTrace(path, packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const file = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).blob();
  element("a", { href: URL.createObjectURL(file), download: path.split("/").at(-1) }).click();
}

function showOperators(section, detail, profile) {
  const entries = JSON.parse(profile.operators);
  const faint = (text, className = "") => element("p", { className: `faint ${className}` }, text);
  for (const phase of new Set(entries.map((entry) => entry.phase))) {
    const own = entries.filter((entry) => entry.phase === phase);
    const totals = detail.profile_totals?.[phase];
    const nodes_ms = total(totals ? Object.values(totals.by_op_ms) : own.map((entry) => entry.time_ms));
    const whole_ms = nodes_ms + (totals?.unattributed_ms ?? 0);
    const over = totals ? `, as medians of ${totals.inferences} profiled inferences` : "";
    section.append(element("h3", {}, `Operators of ${phase === "inference" ? "an inference" : phase} `,
      element("span", { className: "faint" }, `${number(whole_ms)} ms in all${over}`)));
    if (totals) {
      section.append(
        faint(`By operator: ${shares(totals.by_op_ms, totals.unattributed_ms)}`, "shares"),
        faint(`By provider: ${shares(totals.by_provider_ms, totals.unattributed_ms)}`, "shares"),
      );
      if (totals.time_ms > 1.25 * whole_ms) {
        section.append(faint(`The device was noisy: the median inference took ${number(totals.time_ms)} ms, with delays that fell on different nodes each time.`));
      }
    }
    timeline(section, phase, own);
    const shapes = (title, name) => ({ title, value: (entry) => entry[name].join(" ") });
    const columns = [
      field("Node", "node"), field("Operator", "op"), field("Provider", "provider"), field("ms", "time_ms"),
      { title: "%", value: (entry) => (100 * entry.time_ms) / (whole_ms || 1) },
      field("Time is", "time_is"), field("Calls", "calls"), shapes("Inputs", "input_shapes"), shapes("Outputs", "output_shapes"),
    ];
    section.append(sortingTable(`operators-${phase}`, columns, own));
  }
  if (profile.trace) {
    const button = element("button", { id: "trace", onclick: () => downloadTrace(detail.trace, profile.trace) }, "Download the trace for Perfetto");
    section.append(element("p", { className: "faint" }, button, " It has the times of one single inference."));
  } else if (entries.length) {
    section.append(faint(`This report is too large to hold every profile. The whole of this one is in ${detail.trace}, in the results folder.`));
  }
}

function showOperatorChanges(section, detail) {
  const sides = [...detail.old_sides, ...(detail.reused_ab ? [detail.reused_ab] : [])];
  const changes = sides.flatMap((side) => side.operators.map((one) => ({ ...one, source: side.date ? `${side.source}, on ${side.date}` : side.source })));
  const columns = [
    field("Node", "node"), field("Operator", "op"), field("Provider", "provider"), field("Change", "change"),
    field("Old ms", "old_ms"), field("New ms", "new_ms"), field("Against", "source"),
  ];
  if (changes.length) section.append(element("h3", {}, "Operators that changed"), sortingTable("changes", columns, changes));
}
