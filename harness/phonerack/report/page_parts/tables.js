"use strict";

const ROWS_AT_FIRST = 300;

// Text only ever enters the page as text nodes.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child != null));
  return made;
}

function number(value) {
  return Math.abs(value) >= 999.5 ? value.toFixed(0) : String(Number(value.toPrecision(3)));
}

// A column has a title and a value(row), by which it sorts. It may have a text(row), and a cell(row) that shows it.
function textOf(column, row) {
  const value = column.text ? column.text(row) : column.value(row);
  return typeof value === "number" ? number(value) : (value ?? "");
}

const collator = new Intl.Collator("en", { numeric: true });

// Numbers sort as numbers, even in a text such as "sample 9".
function ascending(a, b) {
  const areNumbers = [a, b].every((value) => value !== "" && !Number.isNaN(Number(value)));
  return areNumbers ? Math.sign(a - b) || 0 : collator.compare(a, b);
}

// The next tab stop is then the first one in it, or after it.
function focusOn(target) {
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

// What is missing sorts last either way. A table that is always short needs no filter.
function sortingTable(id, columns, rows, { hasFilter = true } = {}) {
  const filter = element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter" });
  const count = element("span", { className: "faint" });
  const more = element("button", { onclick: () => draw(Infinity) }, "Show all");
  const body = element("tbody");
  const isNumber = columns.map((column) => rows.some((row) => typeof column.value(row) === "number"));
  const texts = new Map();
  const order = [...rows];

  // The filter reads what the cells show, so that a rounded figure finds its row.
  function shownText(row) {
    if (!texts.has(row)) texts.set(row, columns.map((column) => textOf(column, row)).join(" ").toLowerCase());
    return texts.get(row);
  }

  function draw(most = ROWS_AT_FIRST) {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = order.filter((row) => words.every((word) => shownText(row).includes(word)));
    body.replaceChildren(...found.slice(0, most).map((row) => element("tr", {}, ...columns.map(cellOf(row)))));
    count.textContent = `${Math.min(found.length, most)} of ${rows.length} `;
    more.hidden = found.length <= most;
  }

  const cellOf = (row) => (column, at) => {
    const cell = element("td", { className: isNumber[at] ? "number" : "" }, column.cell?.(row) ?? textOf(column, row));
    cell.dataset.title = column.title;
    return cell;
  };

  function sortBy(at) {
    const isAscending = heads[at].ariaSort ? heads[at].ariaSort === "descending" : !isNumber[at];
    heads.forEach((head, other) => (head.ariaSort = other !== at ? null : isAscending ? "ascending" : "descending"));
    order.sort((...pair) => {
      const [a, b] = pair.map(columns[at].value);
      if (a == null || b == null) return (a == null) - (b == null);
      return (isAscending ? 1 : -1) * ascending(a, b);
    });
    draw();
  }

  const heads = columns.map((column, at) =>
    element("th", { className: isNumber[at] ? "number" : "" }, element("button", { onclick: () => sortBy(at) }, column.title)),
  );
  filter.oninput = () => draw();
  draw();
  const table = element("table", { className: "sorts" }, element("thead", {}, element("tr", {}, ...heads)), body);
  return element("div", { id }, ...(hasFilter ? [filter, count, more] : []), element("div", { className: "scrolls" }, table));
}

function field(title, name) {
  return { title, value: (row) => row[name] };
}
