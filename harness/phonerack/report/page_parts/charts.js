const PADDED = { mode: "lines+markers", marker: { size: 1 } }; // Plotly leaves room at an edge only for markers
const shortName = (metric) => metric.replace(/^latency_|_ms$/g, "");
const boundName = (limit) => `${"min" in limit ? "minimum" : "limit"} ${limit.min ?? limit.max}`;

function distribution(parent, detail) {
  const { start_ms, step_ms, counts, tail, slowest_ms } = detail.histogram;
  const top = Math.max(...counts, tail);
  const x = counts.map((_, bin) => start_ms + (bin + 0.5) * step_ms);
  const end_ms = start_ms + counts.length * step_ms;
  const traces = [{ type: "bar", name: "calls", x, y: counts, width: step_ms, marker: { color: "#7aa7f7" } }];
  if (tail) {
    const name = `${tail} slower, up to ${number(slowest_ms)} ms`;
    const bar = { x: [end_ms + 2 * step_ms], y: [tail], width: step_ms, hoverinfo: "text", hovertext: name };
    traces.push({ type: "bar", name, ...bar, marker: { color: COLOURS[1] } });
  }
  // Past the bins, a line would seem to say on which side of it the tail lies.
  const fits = (ms) => isNear(ms, start_ms, end_ms) && !(tail && ms > end_ms);
  for (const limit of detail.limits.filter((one) => one.metric.startsWith("latency_"))) {
    const name = shortName(limit.metric);
    const value = { x: [limit.value, limit.value], y: [0, top], mode: "lines", line: { color: themed("ink"), width: 1.5 } };
    traces.push(
      { name: `${name} ${limit.value_text}`, ...value, visible: fits(limit.value) },
      dashed(`${name} ${boundName(limit)}`, [limit.bound, limit.bound], [0, top], TONES[limit.verdict], { visible: fits(limit.bound), ...PADDED }),
    );
  }
  const layout = { xaxis: axis("ms"), yaxis: axis("calls"), barmode: "stack" };
  const covers = "The bars pool the timed calls of all launches. A latency metric is the median of each launch's own figure.";
  chart(parent, "distribution", "Latency of every call", traces, layout, `${covers} ${offChart(traces)}`);
}

function launches(parent, detail) {
  const dots = (name, y, color) => ({ name, x: y.map((_, index) => index + 1), y, mode: "markers", marker: { size: 8, color } });
  const layout = (count, unit) => ({
    xaxis: axis("launch", { dtick: Math.ceil(count / 15), range: [0.5, count + 0.5], showgrid: false }),
    yaxis: axis(unit, { rangemode: "tozero" }),
  });
  for (const vote of detail.votes) {
    const bound = vote.min ?? vote.max;
    const isBeyond = (value) => ("min" in vote ? value < bound : value > bound);
    const traces = [
      dots("launches", vote.values, vote.values.map((value) => (isBeyond(value) ? TONES.fail : TONES.pass))),
      dashed(boundName(vote), [0.5, vote.launches + 0.5], [bound, bound], themed("ink")),
    ];
    const title = `Each launch's vote on ${vote.metric}: ${vote.over} of ${vote.launches} ${"min" in vote ? "under" : "over"}`;
    const isEarly = vote.launches < detail.launch_medians_ms.length;
    const caption = isEarly ? `The first ${vote.launches} launches decided this limit. Its value is the median of all ${detail.launch_medians_ms.length}.` : "";
    chart(parent, `votes-${vote.metric}`, title, traces, layout(vote.launches, ""), caption);
  }
  if (detail.votes.length) return;
  const medians_ms = detail.launch_medians_ms;
  chart(parent, "launches", "Median latency of each launch", [dots("p50", medians_ms, COLOURS[0])], layout(medians_ms.length, "ms"));
}

// A program may have fifty metrics, so one chart shows the one that is chosen.
function samples(parent, detail) {
  const names = Object.keys(detail.samples);
  const choice = element("select", { ariaLabel: "Metric" }, ...names.map((name) => element("option", {}, name)));
  const drawn = element("div");
  parent.append(element("div", { id: "samples" }, element("h3", {}, "The samples of ", choice), drawn));
  const suspect = [...detail.limits, ...detail.comparisons].find((one) => one.verdict === "fail" && names.includes(one.metric));
  choice.value = suspect?.metric ?? names[0];
  const caption = "A box has the samples that the program printed in one launch. Of very many, an evenly spaced part is kept.";
  choice.onchange = () => {
    const launches = detail.samples[choice.value];
    const x = launches.flatMap((values, index) => values.map(() => index + 1));
    const trace = { type: "box", name: choice.value, x, y: launches.flat(), boxpoints: "all", pointpos: 0, marker: { color: COLOURS[0] } };
    chart(emptied(drawn), "samples-chart", null, [trace], { xaxis: axis("launch", { dtick: 1 }), yaxis: axis("") }, caption);
  };
  choice.onchange();
}

function deadlines(parent, paced, others) {
  const calls = paced.calls.map(([call, started_ms, ended_ms, dropped]) => ({ call, started_ms, ended_ms, dropped }));
  const dots = (name, own, key, colour, size) => ({
    name, x: own.map((one) => one.call), y: own.map((one) => one[key]), mode: "markers", marker: { color: colour, size },
  });
  const traces = [
    dots("started", calls, "started_ms", "#b6bfcc", 3),
    dots("ended in time", calls.filter((one) => !one.dropped), "ended_ms", COLOURS[0], 4),
    dots("ended late", calls.filter((one) => one.dropped), "ended_ms", TONES.fail, 6),
    dashed(`deadline ${paced.period_ms}`, [0.5, paced.made + 0.5], [paced.period_ms, paced.period_ms], themed("ink")),
  ];
  const whose = paced.other == null ? "Calls" : `Calls of ${others[paced.other].model.name}`;
  const title = `${whose}: ${paced.late} of ${paced.made} ended late, and ${paced.dropped} more were dropped`;
  const thinned = `Every late call is drawn, but only the slowest of each ${paced.group} that ended in time, so late calls look more common than they were. `;
  const counts = "These are the timed calls. late_percent also counts the dropped calls, which were never made, and those of an energy window or a sustained load.";
  const layout = { xaxis: axis("call, over all launches"), yaxis: axis("ms after it fell due", { rangemode: "tozero" }) };
  chart(parent, paced.other == null ? "deadlines" : `deadlines-${paced.other}`, title, traces, layout, (paced.group > 1 ? thinned : "") + counts);
}

function comparisons(parent, detail) {
  const shown = detail.comparisons.filter((one) => one.change_percent < 1e9);
  const y = shown.map((one) => plain(`${one.metric}${one.unit ? ` in ${one.unit}` : ""}, ${one.source}`));
  const reach = (end, sign) => shown.map((one) => (one.interval_percent ? sign * (one.interval_percent[end] - one.change_percent) : 0));
  const fall = (one) => (one.unit ? -one.threshold_percent : 100 / (1 + one.threshold_percent / 100) - 100);
  const worse = (one) => one.threshold_percent && (data.higher_is_better.includes(one.metric) ? fall(one) : one.threshold_percent);
  const traces = [
    {
      name: "change, with its 95 % interval", x: shown.map((one) => one.change_percent), y, mode: "markers",
      marker: { size: 9, color: shown.map((one) => TONES[one.verdict] ?? GREY) },
      error_x: { array: reach(1, 1), arrayminus: reach(0, -1), color: GREY, thickness: 1 },
    },
    { name: "threshold", x: shown.map(worse), y, mode: "markers", marker: { symbol: "line-ns-open", size: 14, color: TONES.fail } },
  ];
  const layout = { xaxis: axis("percent", { zeroline: true }), yaxis: axis("", { autorange: "reversed" }) };
  const caption = detail.reused_ab && `The A/B with ${data.old_side_names[detail.reused_ab.source]} was made on ${detail.reused_ab.date}.`;
  chart(parent, "comparisons", "Against the old side", traces, { ...layout, height: Math.max(220, 22 * y.length + 70) }, caption);
}

function bothSides(parent, sides) {
  const traces = ["old", "new"].map((name, index) => ({
    type: "box", name, marker: { color: COLOURS[index] }, boxpoints: "all", pointpos: 0, jitter: 0.5,
    x: sides.flatMap((side) => side[name].map(() => plain(side.source))),
    y: sides.flatMap((side) => side[name]),
  }));
  const caption = "These launches gave the change. The tables apply it to the result's own value, which may lie at another level.";
  chart(parent, "sides", "The launches of each A/B", traces, { boxmode: "group", xaxis: axis(""), yaxis: axis("p50 ms") }, caption);
}

// The span of a trend's values, without the few old ones that would flatten all the others. The last is always in it.
function usualSpan(values) {
  const ordered = values.filter((value) => value != null).sort((a, b) => a - b);
  const few = ordered.length < 8 ? 0 : Math.ceil(ordered.length / 20);
  const core = [ordered[few], ordered.at(-1 - few), values.at(-1) ?? ordered[few]];
  const kept = ordered.filter((value) => isNear(value, Math.min(...core), Math.max(...core)));
  return kept[0] === kept.at(-1) ? [ordered[0], ordered.at(-1)] : [kept[0], kept.at(-1)];
}

function trends(parent, detail, row) {
  const { nights, verdicts, metrics, reference } = detail.trend;
  const x = [...nights, row.started];
  const color = [...verdicts, row.standing].map((verdict) => TONES[verdict] ?? GREY);
  Object.entries(metrics).forEach(([name, earlier], index) => {
    const values = [...earlier, detail.metrics?.[name]];
    const [low, high] = usualSpan(values);
    const margin = (high - low) / 8;
    const y = values.map((value) => (value == null ? null : value > high ? high + margin : value < low ? low - margin : value));
    const symbol = values.map((value) => (value > high ? "triangle-up" : value != null && value < low ? "triangle-down" : "circle"));
    const hovertext = values.map((value, at) => (value == null ? "" : plain(`${x[at]}: ${number(value)}`)));
    const marker = { size: symbol.map((one) => (one === "circle" ? 6 : 11)), color, symbol };
    const traces = [{ name, x, y, mode: "lines+markers", marker, line: { color: GREY, width: 1 }, hoverinfo: "text", hovertext }];
    const level = (label, at, colour) => dashed(label, [x[0], x.at(-1)], [at, at], colour, { visible: low === high || isNear(at, low, high) });
    if (reference[name] != null) traces.push(level(`accepted level ${number(reference[name])}`, reference[name], COLOURS[0]));
    for (const limit of detail.limits.filter((one) => one.metric === name)) traces.push(level(boundName(limit), limit.bound, TONES.fail));
    const far = values.filter((_, at) => symbol[at] !== "circle");
    const caption = `${far.length ? `Triangles stand for values beyond the axis: ${far.map(number).join(", ")}. ` : ""}${offChart(traces)}`;
    chart(parent, `trend-${index}`, `${name} by nightly run`, traces, { xaxis: axis("UTC"), yaxis: axis("") }, caption);
  });
}

// Panels over one time axis. Each is a title and its traces, and is left out if none of them has a value.
function overTime(parent, id, title, timeTitle, panels, caption) {
  const hasValues = (trace) => trace.y.some((value) => value != null);
  const kept = panels.map(([unit, traces]) => [unit, traces.filter(hasValues)]).filter(([, traces]) => traces.length);
  const grid = { rows: kept.length, columns: 1, pattern: "coupled", ygap: 0.15 };
  const layout = { grid, height: 90 + 110 * kept.length, xaxis: axis(timeTitle) };
  const traces = kept.flatMap(([unit, own], index) => {
    const suffix = index ? index + 1 : "";
    layout[`yaxis${suffix}`] = axis(unit);
    const line = { color: COLOURS[index % COLOURS.length] };
    return own.map((trace) => ({ mode: "lines+markers", marker: { size: 3 }, line, connectgaps: true, yaxis: `y${suffix}`, ...trace }));
  });
  chart(parent, id, title, traces, layout, caption);
}

function sustained(parent, points) {
  const x = points.map((point) => point.t_s);
  const panel = (unit, name, key) => [unit, [{ name, x, y: points.map((point) => point[key]) }]];
  overTime(parent, "sustained", "Sustained load", "seconds", [
    panel("ms", "latency", "latency_ms"),
    panel("MB", "resident memory", "memory_mb"),
    panel("°C", "battery temperature", "temperature_c"),
    panel("%", "charge", "level_percent"),
    panel("mW", "the whole phone's power", "total_power_mw"),
    panel("mW", "the sum of the power rails", "rails_power_mw"),
  ], "This is one long launch of its own. The latency metrics and peak_memory_mb are of the short timed launches, so they may lie under these lines.");
}

function devices(parent, readings) {
  const panel = (unit, column) => [
    unit,
    Object.entries(readings).map(([device, points], index) => ({
      name: device, line: { color: COLOURS[index % COLOURS.length] },
      x: points.map((point) => point[0]), y: points.map((point) => point[column]),
    })),
  ];
  const panels = [panel("battery °C", 1), panel("skin or CPU °C", 2), panel("charge %", 3), panel("added mW", 4)];
  overTime(parent, "readings", null, "UTC", panels, "Temperature and charge are read after each launch. Power is a test's power_mw, drawn at each of its launches.");
}
