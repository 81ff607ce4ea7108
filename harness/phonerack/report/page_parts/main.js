const data = JSON.parse(document.getElementById("data").textContent);
const resultSection = document.getElementById("result");

// Mail and chat programs may change which characters of a link are escaped.
function decoded(link) {
  try {
    return decodeURIComponent(link);
  } catch {
    return link;
  }
}

function showMissing(link) {
  const why = link.startsWith("#test=")
    ? `It has no result for ${link.slice("#test=".length)}.`
    : "The link does not name a test. Links from older reports give only a position, which may now be another test's.";
  resultSection.append(
    element("h2", { tabIndex: -1 }, "This report does not have the linked result"),
    element("p", {}, `${why} Choose a result from the tables.`),
  );
}

// Without a link, the most urgent result is shown.
function drawChosen() {
  const link = decoded(location.hash);
  const index = link ? data.rows.findIndex((row) => decoded(row.link) === link) : 0;
  emptied(resultSection).hidden = !link && !data.rows.length;
  if (index in data.rows) showResult(resultSection, index);
  else if (link) showMissing(link);
}

function openChosen() {
  drawChosen();
  if (!location.hash) return;
  focusOn(resultSection.querySelector("h2"));
}

function drawReadings() {
  if (!Object.keys(data.readings).length) return;
  document.getElementById("devices").hidden = false;
  devices(emptied(document.querySelector("#devices > div")), data.readings);
}

function showAllResults() {
  const figure = (title, name) => ({
    title,
    value: (row) => (row[name] === "-" ? null : Number.isNaN(parseFloat(row[name])) ? Infinity : parseFloat(row[name])),
    text: (row) => (row[name] === "-" ? "" : row[name]),
  });
  const hasModels = !data.rows.length || data.rows.some((row) => row.provider);
  const isCompared = data.rows.some((row) => row.change !== "-");
  const columns = [
    { ...field("Test", "id"), cell: (row) => element("a", { href: row.link }, row.id) },
    field(hasModels ? "Model" : "Subject", "model"), field("Device", "device"),
    ...(hasModels ? [field("Provider", "provider")] : []),
    { ...field("Verdict", "verdict"), cell: (row) => badge(row.standing, row.verdict) },
    ...(isCompared ? [figure("Change", "change"), figure("Could miss", "could_miss")] : []),
    ...Object.entries(data.columns).map(([name, label]) => field(label, name)),
  ];
  document.getElementById("results").append(sortingTable("all", columns, data.rows));
}

showAllResults();
drawReadings();
openChosen();
// These are buttons, because the hash of the address names the chosen result.
for (const button of document.querySelectorAll("nav .skip-to")) button.onclick = () => focusOn(document.getElementById(button.value));
window.onhashchange = openChosen;
// A link to the result that is shown already changes no hash.
document.addEventListener("click", (event) => {
  if (!event.target.hash || event.target.hash !== location.hash) return;
  event.preventDefault();
  openChosen();
});
matchMedia("(prefers-color-scheme: dark)").onchange = () => [drawReadings, drawChosen].forEach((draw) => draw());
