// Draws the charts that charts.py defines, with plotly.js, for the cells that pass the filters.

const GREY = "#595959";
const DASHES = ["", "6,3", "2,2", "8,2,2,2"];
const MARKERS = [["circle", "●"], ["square", "■"], ["diamond", "◆"], ["triangle-up", "▲"],
  ["triangle-down", "▼"], ["cross", "✚"], ["x", "✖"], ["star", "★"]];
const PANEL_WIDTHS = {curves: "215px", lines: "340px", rows: "340px", frontier: "340px"};
const CONFIG = {displayModeBar: false, responsive: true, typesetMath: false};
const BOUND = {color: GREY, width: 1, dash: "dot"};

// plotly.js reads some tags and entities in its text.
const plain = text => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const linesOf = (text, width) => text.match(new RegExp(`\\S.{0,${width - 1}}(?=\\s|$)|\\S{${width}}`, "gu")) ?? [];
const wrapped = (text, width) => linesOf(text, width).map(plain).join("<br>");
const finite = number => Number.isFinite(number) ? number : null;

function styleOf(index) {
  const dashes = DASHES[Math.floor(index / data.colours.length) % DASHES.length];
  const [symbol, glyph] = MARKERS[index % MARKERS.length], color = data.colours[index % data.colours.length];
  return {color, dashes, glyph, line: {color, width: 1.6, dash: dashes || "solid"}, marker: {color, symbol, size: 7}};
}

// As `sampled` in charts.py.
function sampled(layout, cells) {
  const series = [...grouped(cells, cell => layout.series[cell])], rank = ([, [cell]]) => layout.ranks[cell];
  const lowest = new Set([...series].sort((a, b) => rank(a) - rank(b)).slice(0, layout.most));
  return series.filter(one => lowest.has(one) || !rank(one));
}

// As `frontier` in charts.py.
function frontier(layout, panel, cells) {
  const x = cell => layout.x(cell)[0], y = cell => panel.values.estimate(cell)[0], front = [];
  for (const cell of [...cells].sort((a, b) => x(a) - x(b) || y(a) - y(b))) {
    if (!front.length || y(cell) < y(front.at(-1))) front.push(cell);
  }
  return front;
}

const firsts = (array, cells) => cells.map(cell => finite(array(cell)[0]));
const bars = (mcse, cells, color) =>
  ({array: firsts(mcse, cells).map(error => data.z * error), color, thickness: 0.8, width: 0});
const hints = (layout, panel, cells) => ({hoverinfo: "text", text: cells.map(cell =>
  `${wrapped(layout.names[cell], 36)}<br>${plain(panel.label)} ${estimateText(estimateOf(panel.values, cell))}`)});

function rule(axis, value, line) {
  const across = axis === "x" ? "y" : "x";
  return {type: "line", line, [`${axis}0`]: value, [`${axis}1`]: value,
    [`${across}ref`]: "paper", [`${across}0`]: 0, [`${across}1`]: 1};
}

// A line inside its band. Bands go first, so that none covers a line.
function addBanded(figure, x, estimates, errors, style, line) {
  const [low, y, high] = [-data.z, 0, data.z].map(z => x.map((_, i) => finite(estimates[i] + z * (errors[i] || 0))));
  figure.data.unshift({x: [...x, ...[...x].reverse()], y: [...low, ...high.reverse()], mode: "none",
    fill: "toself", fillcolor: `${style.color}24`, hoverinfo: "skip", showlegend: false});
  figure.data.push({x, y, mode: "lines", line: style.line, ...line});
}

// Ticks at 1, 2 and 5, or at powers of ten if the range is wide. The library's own collide.
function fitLogAxis(axis, values) {
  const positive = values.filter(value => value > 0), [low, high] = [Math.min, Math.max].map(
    pick => positive.reduce((a, b) => pick(a, b), positive[0]));
  if (!(high > data.least_log_ratio * low)) return Object.assign(axis, {type: "linear"});
  const steps = high < 100 * low ? [1, 2, 5] : [1], tickvals = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) {
    tickvals.push(...steps.map(step => Number(`${step}e${power}`)));
  }
  Object.assign(axis, {tickvals, ticktext: tickvals.map(value => estimateText({value, error: 0}))});
}

// Each form adds one series to a figure.
const FORMS = {
  curves(figure, layout, panel, name, cells, style) {
    for (const cell of cells) {
      const x = [...layout.x(cell)].filter(round => !Number.isNaN(round));
      addBanded(figure, x, panel.values.estimate(cell), panel.values.mcse(cell), style,
        {name, hoverinfo: "x+y+text", text: wrapped(layout.names[cell], 36)});
      if (panel.bound_names[cell]) {
        const name = panel.bound_names[cell], showlegend = !figure.data.some(trace => trace.name === name);
        figure.data.push({x, y: [...panel.bound(cell)], name, showlegend, mode: "lines", line: BOUND, hoverinfo: "x+y+name"});
        figure.layout.yaxis.type = "log";  // bounds lie far above regret
      }
    }
  },

  // A cell without the parameter is a level line.
  lines(figure, layout, panel, name, cells, style) {
    const x = cell => layout.x(cell)[0], {estimate, mcse} = panel.values;
    const along = cells.filter(cell => !Number.isNaN(x(cell))).sort((a, b) => x(a) - x(b));
    if (along.length > data.most_bars) {
      addBanded(figure, along.map(x), firsts(estimate, along), firsts(mcse, along), style,
        {name, ...hints(layout, panel, along)});
    } else if (along.length) {
      figure.data.push({name, x: along.map(x), y: firsts(estimate, along), error_y: bars(mcse, along, style.color),
        mode: "lines+markers", line: style.line, marker: style.marker, ...hints(layout, panel, along)});
    }
    for (const cell of cells.filter(cell => Number.isNaN(x(cell)))) {
      const {value, error} = estimateOf(panel.values, cell), half = data.z * (error || 0);
      figure.layout.shapes.push({...rule("y", value, style.line), name, showlegend: true}, {
        ...rule("y", value - half, {width: 0}), type: "rect", y1: value + half, fillcolor: `${style.color}1a`, layer: "below"});
    }
  },

  // The name goes above its row, where a narrow screen has room for it.
  rows(figure, layout, panel, name, cells) {
    const {annotations, yaxis} = figure.layout, color = data.colours[0];
    const text = wrapped(layout.series[cells[0]], 50);
    const place = (annotations.at(-1)?.y ?? 0) + 17 + 14 * text.split("<br>").length;  // in pixels
    figure.data.push({x: firsts(panel.values.estimate, cells), y: cells.map(() => place), showlegend: false,
      error_x: {...bars(panel.values.mcse, cells, color), thickness: 1.5}, mode: "markers",
      marker: {color, size: 7}, ...hints(layout, panel, cells)});
    annotations.push({text, y: place, yanchor: "bottom", yshift: 3, xref: "paper", x: 0, xanchor: "left",
      align: "left", showarrow: false});
    Object.assign(yaxis, {range: [place + 10, 0], visible: false});
    figure.layout.height = place + 70;
  },

  frontier(figure, layout, panel, name, cells, style) {
    const {estimate, mcse} = panel.values, faint = `${style.color}66`;
    figure.data.push({name, x: firsts(layout.x, cells), y: firsts(estimate, cells), mode: "markers",
      marker: style.marker, error_x: bars(layout.x_mcse, cells, faint), error_y: bars(mcse, cells, faint),
      ...hints(layout, panel, cells)});
    figure.layout.height = 400;
  },
};

function figureOf(layout, panel, series, styles) {
  const axis = (text, log) => ({title: {text: wrapped(text, 36), standoff: 6}, type: log ? "log" : "linear",
    automargin: true, zeroline: false, showline: true, gridcolor: "#ececec", exponentformat: "none",
    separatethousands: true, nticks: 6, hoverformat: ",.5~g"});
  const across = layout.form === "rows", cells = series.flatMap(([, members]) => members);
  const figure = {data: [], layout: {
    xaxis: axis(across ? panel.label : layout.x_label, layout.log_x), yaxis: axis(panel.label, panel.log_y),
    height: 270, margin: {l: 10, r: 14, t: 10, b: 50}, font: {size: 12, color: "#1c2024"},
    showlegend: false, hovermode: "closest", shapes: [], annotations: [],
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",  // a finger should scroll the page
  }};
  for (const [name, members] of series) FORMS[layout.form](figure, layout, panel, plain(name), members, styles.get(name));
  const reference = {color: GREY, width: 1, dash: "dash"};
  for (const level of panel.level ? distinct(firsts(panel.level, cells)) : []) {
    figure.layout.shapes.push(rule(across ? "x" : "y", level, reference));
  }
  for (const along of ["x", "y"].filter(name => figure.layout[`${name}axis`].type === "log")) {
    fitLogAxis(figure.layout[`${along}axis`], figure.data.flatMap(trace => trace.hoverinfo === "skip" ? [] : trace[along]));
  }
  if (layout.form === "frontier") {
    if (cells.length > 2 * data.most_bars) figure.data.forEach(trace => trace.error_x = trace.error_y = undefined);
    const front = frontier(layout, panel, cells);
    figure.data.push({name: "frontier", x: firsts(layout.x, front), y: firsts(panel.values.estimate, front),
      mode: "lines+markers", line: {...reference, shape: "hv"}, hoverinfo: "skip",
      marker: {symbol: "circle-open", size: 14, color: GREY}});
  }
  return figure;
}

// The file stands alone, so it takes a title, its setting and a legend.
async function saveFigure(figure, headings) {
  const lines = headings.filter(text => text).flatMap(text => linesOf(text, 100)), top = 24 + 19 * lines.length;
  const title = {text: lines.map(plain).join("<br>"), font: {size: 14}, x: 0.01, y: 1, yanchor: "top", pad: {t: 20}};
  const layout = {...figure.layout, title, showlegend: true, margin: {...figure.layout.margin, t: top}};
  const size = {width: 900, height: Math.max(figure.layout.height, 60 + 20 * figure.data.filter(trace => trace.name).length, 420) + top};
  const svg = await Plotly.toImage({data: figure.data, layout, config: CONFIG}, {format: "svg", imageDataOnly: true, ...size});
  download(`${headings.filter(text => text).join(" ").slice(0, 150)}.svg`, svg, "image/svg+xml");
}

function legend(form, styles) {
  const key = ({color, dashes, glyph}) => {
    const line = `<svg class="key"><path d="M0 5H24" stroke="${color}" stroke-width="2" stroke-dasharray="${dashes}"/></svg>`;
    return element("span", {ariaHidden: "true", style: `color: ${color}`,
      innerHTML: form === "frontier" ? `<span class="key">${glyph}</span>` : line});
  };
  return form !== "rows" && element("ul", {className: "legend"},
    [...styles].map(([name, style]) => element("li", {}, key(style), name)));
}

function boundNotes(layout, panel, cells) {
  return [...grouped(cells.filter(cell => panel.bound_names[cell]), cell => panel.bound_names[cell])].map(
    ([name, members]) => `Dotted ${name}, for ${members.map(cell => layout.series[cell]).join("; ")}.`);
}

function frontierTable(layout, panel, cells) {
  const columns = [designColumn,
    estimateColumn({heading: layout.x_label, values: {estimate: layout.x, mcse: layout.x_mcse}}),
    estimateColumn({heading: panel.label, values: panel.values})];
  return [element("p", {}, "The ringed designs form the frontier: no other that is shown has both less regret and less bias."),
    table("frontier", columns, frontier(layout, panel, cells), 10)];
}

// The elements of a chart of one setting's cells. Each figure's drawing is added to `jobs`.
function chart(title, layout, panels, cells, jobs) {
  const setting = layout.settings[cells[0]];
  const facets = [...grouped(cells, cell => layout.facets[cell])].map(([name, own]) => [name, sampled(layout, own)]);
  const every = facets.flatMap(([, series]) => series), drawn = every.flatMap(([, members]) => members);
  const styles = new Map(distinct(every.map(([name]) => name)).map((name, index) => [name, styleOf(index)]));
  const some = drawn.length < cells.length ? `${drawn.length} of ${counted(cells.length, "cell")}, some of each kind` : "";

  const figure = (facet, series, panel) => {
    const known = cell => panel.values.estimate(cell).some(Number.isFinite);
    const own = series.map(([name, members]) => [name, members.filter(known)]).filter(([, kept]) => kept.length);
    if (!own.length) return null;
    const made = () => figureOf(layout, panel, own, styles), first = made();
    const notes = boundNotes(layout, panel, own.flatMap(([, members]) => members));
    const name = [facet, layout.form === "rows" && panel.label, panel.title].filter(text => text).join("; "), about = [title, setting, name].join(". ");
    const plot = element("div", {className: "plot", role: "img", ariaLabel: about, style: `height: ${first.layout.height}px`});
    jobs.push({plot, draw: () => Plotly.newPlot(plot, first.data, first.layout, CONFIG)});
    const save = {ariaLabel: `SVG of ${about}`, onclick: () => saveFigure(made(), [title, setting, name, some, ...notes])};
    return element("figure", {}, element("figcaption", {}, element("span", {}, name), element("button", save, "SVG")),
      plot, notes.map(note => element("p", {className: "note"}, note)));
  };

  // A facet with several panels starts its own row, and repeats the legend.
  const rows = facets.map(([facet, series]) => panels.map(panel => figure(facet, series, panel)).filter(made => made));
  const grids = (panels.length > 1 ? rows : [rows.flat()]).map(figures =>
    element("div", {className: "panels", style: `--width: ${PANEL_WIDTHS[layout.form]}`}, figures));
  const isFrontier = layout.form === "frontier";
  return element("div", {},
    element("p", {className: "setting"}, setting + (some && `. It shows ${some}: filter to see the others`) + "."),
    explainedMetrics([...panels, ...isFrontier ? [{metric: "pseudo_regret"}] : []]),
    rows.flat().length ? grids.flatMap(grid => [legend(layout.form, styles), grid]) : element("p", {}, "These cells have no such estimate."),
    isFrontier && frontierTable(layout, panels[0], cells));
}
