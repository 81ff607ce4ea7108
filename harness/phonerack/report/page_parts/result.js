// The section that shows one result.

const SHORT = { hasFilter: false };
const MESSAGE_LABELS = { fail: "Failure", error: "Error", inconclusive: "Inconclusive", skip: "Skipped" };

const badge = (kind, text = kind) => element("span", { className: `badge ${kind}` }, text);
const verdictColumn = { ...field("Verdict", "verdict"), cell: (row) => (row.verdict ? badge(row.verdict) : "not gated") };

function words(row, detail) {
  const labelled = (kind, label, text) => [element("dt", {}, badge(kind, label)), element("dd", {}, element("pre", {}, text))];
  return element(
    "dl",
    { className: "words" },
    ...(detail.message ? labelled(row.standing, MESSAGE_LABELS[row.standing] ?? "Message", detail.message) : []),
    ...(detail.warnings ?? []).flatMap((text) => labelled("warning", "Warning", text)),
    ...(detail.notes ?? []).flatMap((text) => labelled("note", "Note", text)),
  );
}

function showLimits(section, limits) {
  const columns = [
    field("Metric", "metric"), verdictColumn, { ...field("Value", "value"), text: (limit) => limit.value_text },
    { ...field("Limit", "bound"), text: (limit) => `${"min" in limit ? "at least" : "at most"} ${limit.bound}` },
    { ...field("Headroom", "share"), text: (limit) => limit.headroom },
    { ...field("Launches beyond it", "over"), text: (limit) => (limit.launches > 1 ? `${limit.over} of ${limit.launches}` : "") },
  ];
  section.append(element("h3", {}, "Limits"), sortingTable("limits", columns, limits, SHORT));
}

function showComparisons(section, all) {
  const amount = (one, value) => `${value.toFixed(1)} ${one.unit ?? "%"}`;
  const couldMiss = (one) => (one.could_miss_percent == null ? "any" : amount(one, one.could_miss_percent));
  const columns = [
    field("Metric", "metric"), verdictColumn, { title: "Against", value: (one) => data.old_side_names[one.source] ?? one.source },
    field("Old", "old"), field("New", "new"), { ...field("Change", "change_percent"), text: (one) => one.change },
    { ...field("Threshold", "threshold_percent"), text: (one) => (one.threshold_percent == null ? "" : amount(one, one.threshold_percent)) },
    { ...field("Could miss", "could_miss_percent"), text: (one) => (one.verdict && one.verdict !== "fail" ? couldMiss(one) : "") },
  ];
  const gatedFirst = [...all].sort((a, b) => !a.verdict - !b.verdict);
  section.append(element("h3", {}, "Comparisons"), sortingTable("compared", columns, gatedFirst, SHORT));
}

function showAlongside(section, others) {
  const metric = (title, name) => ({ title, value: (other) => other.metrics[name] });
  const columns = [
    { title: "Model", value: (other) => other.model.name }, field("Provider", "provider"), field("Period ms", "period_ms"),
    metric("p50 ms", "latency_p50_ms"), metric("p90 ms", "latency_p90_ms"), metric("p99 ms", "latency_p99_ms"),
    metric("late %", "late_percent"), metric("RTF", "real_time_factor"), metric("load ms", "load_ms"),
  ];
  section.append(element("h3", {}, "Models that ran alongside"), sortingTable("alongside", columns, others, SHORT));
}

function showAccuracy(section, detail) {
  const { samples, scorer, reference, intervals } = detail.accuracy;
  const range = ([low, high]) => `${low.toFixed(2)} to ${high.toFixed(2)}`;
  const rows = Object.entries(intervals).map(([metric, ends]) => ({ metric, value: detail.metrics[metric], ends }));
  const columns = [
    field("Metric", "metric"), { ...field("Value", "value"), text: (row) => row.value.toFixed(2) },
    { title: "95 % interval", value: (row) => row.ends[0], text: (row) => range(row.ends) },
  ];
  const itself = "No reference was named, so the drop and the agreement compare the model with itself on this machine's CPU.";
  const title = `Accuracy on ${samples} samples${scorer ? `, scored by ${scorer}` : ""}`;
  if (rows.length) section.append(element("h3", {}, title), sortingTable("accuracy", columns, rows, SHORT));
  if (!reference && "agreement_percent" in intervals) section.append(element("p", { className: "faint" }, itself));
  showChangedSamples(section, "reference", reference ?? "this machine's CPU", detail.changed_samples);
  for (const side of detail.old_sides) showChangedSamples(section, side.source, data.old_side_names[side.source], side.changed_samples);
}

function showChangedSamples(section, id, other, changed) {
  if (!changed?.count) return;
  const columns = [
    field("Sample", "name"), field("Label", "label"), field("Class there", "old_class"), field("Class here", "new_class"),
    field("Score there", "old_score"), field("Score here", "new_score"),
  ].filter((column) => changed.worst.some((sample) => column.value(sample) != null));
  const cut = changed.count > changed.worst.length ? `; the worst ${changed.worst.length} are shown` : "";
  const title = `${changed.count} samples differ from ${other}${cut}`;
  section.append(element("h3", {}, title), sortingTable(`samples-${id}`, columns, changed.worst));
}

function showResult(section, index) {
  const row = data.rows[index];
  const detail = JSON.parse(data.details[index]);
  const metrics = Object.entries(detail.metrics ?? {}).map(([name, value]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, number(value) + (detail.uncertainties?.[name] ?? ""))),
  );
  section.append(
    element("h2", { tabIndex: -1 }, row.id, " ", badge(row.standing, row.verdict), " ", element("span", { className: "faint" }, row.fault && `the fault of ${row.fault}`)),
    element("p", { className: "faint" }, detail.about),
    words(row, detail),
  );
  if (detail.limits.length) showLimits(section, detail.limits);
  if (detail.comparisons.length) showComparisons(section, detail.comparisons);
  const skip = section.appendChild(element("button", { className: "skip-to" }, "Skip the charts"));
  const charts = section.appendChild(element("div", { className: "charts" }));
  if (detail.histogram) distribution(charts, detail);
  if (detail.histogram || detail.votes.length) launches(charts, detail);
  if (Object.keys(detail.samples).length) samples(charts, detail);
  for (const paced of detail.paced) deadlines(charts, paced, detail.alongside);
  if (detail.comparisons.length) comparisons(charts, detail);
  if (detail.old_sides.some((side) => side.old.length || side.new.length)) bothSides(charts, detail.old_sides);
  if (detail.trend) trends(charts, detail, row);
  if (detail.sustained) sustained(charts, detail.sustained);
  if (metrics.length) section.append(element("h3", {}, "All metrics"), element("dl", { className: "metrics" }, ...metrics));
  if (detail.alongside) showAlongside(section, detail.alongside);
  if (detail.accuracy) showAccuracy(section, detail);
  showOperatorChanges(section, detail);
  showOperators(section, detail, data.profiles[index]);
  skip.onclick = () => focusOn(charts.nextElementSibling ?? document.getElementById("results"));
}
