// Tables. A column has a `heading` and gives a row's `value`: text, a number, or an estimate.

const PAGE_ROWS = 30;
const isEstimate = value => typeof value === "object";
const collator = new Intl.Collator("en", {numeric: true});

function csvField(value) {
  if (value === null || Number.isNaN(value)) return "";
  if (typeof value === "number") return String(value);
  const text = typeof value === "string" ? value : JSON.stringify(value);
  // A spreadsheet would run text that starts like a formula.
  return `"${text.replace(/^\s*[=+\-@]|^[\t\r]/, "'$&").replaceAll('"', '""')}"`;
}

function downloadCsv(name, rows) {
  const text = rows.map(row => row.map(csvField).join(",")).join("\r\n");
  download(`${data.name} ${name}.csv`, `\ufeff${text}\r\n`, "text/csv");
}

// An estimate takes two columns, so that both export as numbers.
function exportTable(name, columns, rows) {
  const header = columns.flatMap(({heading, value}) =>
    isEstimate(value(rows[0])) ? [heading, `${heading} mcse`] : [heading]);
  const numbers = value => isEstimate(value) ? [value.value, value.error] : [value];
  downloadCsv(name, [header, ...rows.map(row => columns.flatMap(column => numbers(column.value(row))))]);
}

// What is missing goes last, in either direction.
function sortedRows(rows, column, sign) {
  const key = row => column.value(row).value ?? column.value(row);
  return rows.map(row => [key(row), row]).sort(([a], [b]) => typeof a === "string"
    ? sign * collator.compare(a, b)
    : Number.isNaN(a) - Number.isNaN(b) || sign * (a - b)).map(([, row]) => row);
}

// `order` holds the sorted column's heading and direction, and may outlive the table.
function table(name, columns, rows, shown = PAGE_ROWS, order = {}) {
  let sorted = rows;
  const classOf = column => typeof column.value(rows[0]) === "string" ? "words" : "";
  const entry = (column, row) => {
    const value = column.value(row), text = isEstimate(value) ? estimateText(value) : String(value);
    const link = column.open && element("button", {className: "link", onclick: () => column.open(row)}, text);
    return element("td", {className: classOf(column)}, link || text);
  };
  const sortBy = ({heading}) => {
    Object.assign(order, {heading, sign: order.heading === heading ? -order.sign : 1});
    fill();
  };
  const headings = columns.map(column => element("th", {scope: "col", className: classOf(column)},
    element("button", {onclick: () => sortBy(column), title: termOf("metrics", column.metric)?.meaning ?? ""},
      column.heading)));
  const body = element("tbody"), status = element("span", {className: "note"});
  const more = element("button", {onclick: () => { shown *= 4; fill(); }}, "Show more");

  function fill() {
    const column = columns.find(({heading}) => heading === order.heading);
    sorted = column ? sortedRows(rows, column, order.sign) : rows;
    headings.forEach((heading, i) =>
      heading.ariaSort = columns[i] !== column ? null : order.sign > 0 ? "ascending" : "descending");
    body.replaceChildren(...sorted.slice(0, shown).map(row => element("tr", {}, columns.map(c => entry(c, row)))));
    more.hidden = status.hidden = shown >= rows.length;
    status.textContent = `The first ${shown.toLocaleString("en")} of ${counted(rows.length, "row")}. `;
  }

  fill();
  const save = {onclick: () => exportTable(name, columns, sorted), ariaLabel: `CSV of ${name}`};
  return element("div", {},
    element("div", {className: "scroll", tabIndex: 0, role: "region", ariaLabel: name},
      element("table", {}, element("thead", {}, element("tr", {}, headings)), body)),
    status, more, " ", element("button", save, "CSV"));
}

const designColumn = {heading: "design", value: cell => data.designs[cell], open: showCell};
const estimateColumn = column => ({...column, value: cell => estimateOf(column.values, cell)});
const overviewOrder = {};

function overview(cells) {
  const metrics = data.overview.filter(({values}) => cells.some(cell => !Number.isNaN(values.estimate(cell)[0])));
  const columns = [
    designColumn,
    {heading: "setting", value: cell => data.settings[cell]},
    ...metrics.map(estimateColumn),
    {heading: "cell", value: cell => data.numbers[cell]},
  ];
  return [table("overview", columns, cells, PAGE_ROWS, overviewOrder), explainedMetrics(metrics), explainedParts(cells)];
}

const estimatesOf = (estimates, cell) => estimates.filter(({n}) => !Number.isNaN(n(cell)[0]));

function exportEstimates(cells) {
  const header = ["cell", "design", "setting", ...data.parameters.map(({column}) => column),
    "baseline", "method", "metric", "target", "estimate", "mcse", "n"];
  const rows = cells.flatMap(cell => {
    const leading = [data.ids[cell], data.designs[cell], data.settings[cell],
      ...data.parameters.map(({values, of}) => values[of[cell]])];
    const lines = (estimates, baseline) => estimatesOf(estimates, cell).map(({method, metric, target, values, n}) =>
      [...leading, baseline, method, metric, target, values.estimate(cell)[0], values.mcse(cell)[0], n(cell)[0]]);
    return [...lines(data.summary, null), ...lines(data.comparisons, data.baselines[data.ids[cell]])];
  });
  downloadCsv("estimates", [header, ...rows]);
}

// For each method, a row for each arm or contrast and a column for each metric.
function cellTables(estimates, cell, suffix) {
  const groups = grouped(estimatesOf(estimates, cell),
    ({target, method_name}) => target ? method_name || "arms" : "whole experiment");
  return [...groups].flatMap(([name, own]) => {
    const valueOf = estimate => estimate ? estimateOf(estimate.values, cell) : {value: NaN, error: NaN};
    let rows = own, columns = [
      {heading: "metric", value: row => row.metric_name + (row.method ? ` (${row.method_name})` : "")},
      {heading: "estimate", value: valueOf},
    ];
    if (own[0].target) {
      rows = distinct(own.map(({target}) => target));
      columns = [{heading: "arm or contrast", value: target => target},
        ...[...grouped(own, ({metric}) => metric)].map(([metric, each]) => ({
          metric, heading: each[0].metric_name, value: target => valueOf(each.find(e => e.target === target)),
        }))];
    }
    const leftOut = Math.max(...own.map(({left_out}) => left_out));
    return [
      element("h3", {}, name + suffix),
      table(`cell ${data.numbers[cell]} ${name}${suffix}`, columns, rows),
      leftOut && element("p", {className: "note"}, `Up to ${counted(leftOut, "more row")} are in summary.parquet.`),
      !suffix && explainedMetrics(own),
    ];
  });
}

// Each part with its settings, such as "randomizer: water filling (scale 2; decay 1)".
function parameterText(parameters, cell) {
  const given = parameters.filter(({texts, of}) => texts[of[cell]] !== "none");
  return [...grouped(given, ({name}) => name.split(": ")[0])].map(([part, own]) => {
    const [head, ...rest] = own.map(({name, texts, of}) => `${name.slice(part.length + 2)} ${texts[of[cell]]}`.trim());
    return `${part}: ${head}` + (rest.length ? ` (${rest.join("; ")})` : "");
  }).join(" · ");
}

function showCell(cell) {
  const id = data.ids[cell], baseline = data.baselines[id];
  byId("cell").replaceChildren(element("form", {method: "dialog"}, element("button", {}, "Close")), element("div", {},
    element("h2", {id: "cell-name"}, `${data.designs[cell]}: ${data.settings[cell]}`),
    element("p", {className: "note"}, `Cell ${data.numbers[cell]}, id ${id}, ` +
      `${counted(data.replications[cell], "replication")}. ${parameterText(data.parameters, cell)}.`),
    data.imprecise.includes(id) && element("p", {className: "warning"}, "It missed its precision target."),
    explainedParts([cell]),
    cellTables(data.summary, cell, ""),
    baseline && element("p", {}, `The baseline is ${baseline}. Differences from it are paired on the same rewards.`),
    cellTables(data.comparisons, cell, " minus the baseline")));
  byId("cell").showModal();
}
