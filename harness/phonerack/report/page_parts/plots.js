// What all charts share. Their colours are readable on both the light and the dark theme.
const COLOURS = ["#3b82f6", "#ea580c", "#0d9488", "#a855f7", "#ca8a04", "#db2777", "#7c8aa0", "#65a30d", "#0891b2"];
const TONES = { pass: "#16a34a", fail: "#e5484d", error: "#a855f7", inconclusive: "#ca8a04" };
const GREY = "#7c8aa0";

const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Plotly reads a few tags, entities and %{templates} in its labels.
function plain(text) {
  return String(text).replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function axis(title, more = {}) {
  return { title: { text: title, standoff: 6 }, automargin: true, gridcolor: themed("line"), zerolinecolor: GREY, zeroline: false, ...more };
}

function colourOf(trace) {
  return [trace.line?.color, trace.marker?.color].find((colour) => typeof colour === "string") ?? GREY;
}

// Plotly's own legend cannot be reached by keyboard. This one has a button for each name.
function legend(plot, traces) {
  const buttons = [...new Set(traces.map((trace) => trace.name))].map((name) => {
    const indexes = traces.flatMap((trace, index) => (trace.name === name ? [index] : []));
    const first = traces[indexes[0]];
    const button = element("button", { ariaPressed: String(first.visible !== false), className: first.line?.dash ? "dashed" : "" }, name);
    button.style.setProperty("--series", colourOf(first));
    button.onclick = () => {
      const visible = button.ariaPressed === "false";
      button.ariaPressed = String(visible);
      Plotly.restyle(plot, { visible }, indexes);
    };
    return button;
  });
  return element("div", { className: "legend", role: "group", ariaLabel: "Series to show" }, ...buttons);
}

function chart(parent, id, title, traces, layout, caption) {
  const plot = element("div", { className: "plot" });
  const below = caption ? element("p", { className: "faint" }, caption) : null;
  parent.append(element("div", { id }, title && element("h3", {}, title), legend(plot, traces), plot, below));
  const usual = {
    height: 220,
    margin: { l: 10, r: 10, t: 10, b: 10 },
    font: { family: "system-ui, sans-serif", size: 11, color: themed("ink") },
    paper_bgcolor: themed("card"),
    plot_bgcolor: themed("card"),
    showlegend: false,
  };
  plot.style.height = `${layout.height ?? usual.height}px`;
  const buttons = [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d", "toImage"]];
  const config = { displaylogo: false, responsive: true, modeBarButtons: buttons };
  const escaped = traces.map((trace) => ({ ...trace, name: plain(trace.name) }));
  // Drawn once its neighbours are there too, so that it has its final width.
  queueMicrotask(() => Plotly.newPlot(plot, escaped, { ...usual, ...layout }, config));
}

function emptied(parent) {
  parent.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
  parent.replaceChildren();
  return parent;
}

function dashed(name, x, y, colour, more = {}) {
  return { name, x, y, mode: "lines", line: { color: colour, dash: "dash", width: 1.5 }, ...more };
}

// Whether an axis can reach `level` and still give a third of its length to the values from `low` to `high`.
function isNear(level, low, high) {
  return level >= low - 2 * (high - low) && level <= high + 2 * (high - low);
}

function offChart(traces) {
  const names = traces.filter((trace) => trace.visible === false).map((trace) => trace.name);
  return names.length ? `Off the chart: ${names.join(", ")}. Choose one in the legend to bring it in.` : "";
}
