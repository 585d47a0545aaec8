// The page's data, and helpers that the other scripts share. A cell is a row number in the data.

async function unpacked(name) {
  const text = atob(document.getElementById(`packed-${name}`).textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

// Users' names only ever become text nodes, and so are never read as markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(child => child));
  return made;
}

document.head.append(element("script", {text: await (await unpacked("plotly")).text()}));
const buffer = await (await unpacked("arrays")).arrayBuffer();

// An array becomes a function from a cell to its numbers.
const data = JSON.parse(await (await unpacked("data")).text(), (_, value) => {
  if (!Array.isArray(value?.$array)) return value;
  const [start, size, cells] = value.$array, width = size / cells;
  const numbers = new Float64Array(buffer, start, size);
  return cell => numbers.subarray(cell * width, (cell + 1) * width);
});
const everyCell = data.ids.map((_, cell) => cell);

const byId = id => document.getElementById(id);
const distinct = items => [...new Set(items)];
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const estimateOf = (values, cell) => ({value: values.estimate(cell)[0], error: values.mcse(cell)[0]});

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return groups;
}

// Making a format is slow, and a plot may need thousands of texts.
const formats = new Map();
function numberFormat(options) {
  const key = JSON.stringify(options);
  if (!formats.has(key)) formats.set(key, new Intl.NumberFormat("en", {signDisplay: "negative", roundingMode: "halfEven", ...options}));
  return formats.get(key);
}

// Both numbers end at the error's second digit, as in Python's `Estimate`.
function estimateText({value, error}) {
  const format = (number, options) => numberFormat(options).format(number.toPrecision(100));  // its exact value
  const alone = Math.abs(value) < 1e4 ? {maximumSignificantDigits: 4} : {maximumFractionDigits: 0};
  if (Number.isNaN(value)) return "-";
  if (!Number.isFinite(value) || error === 0) return format(value, alone);
  if (!Number.isFinite(error)) return `${format(value, alone)} ± ?`;
  const decimals = Math.max(1 - Math.floor(Math.log10(error.toPrecision(2))), 0);
  if (decimals > 9 || Math.abs(value) >= 1e15) return `${value.toPrecision(4)} ± ${error.toPrecision(2)}`;
  const digits = {minimumFractionDigits: decimals, maximumFractionDigits: decimals};
  return `${format(value, digits)} ± ${format(error, digits)}`;
}

function download(name, content, type) {
  const href = URL.createObjectURL(new Blob([content], {type}));
  element("a", {href, download: name.replace(/[^\p{L}\p{N}.]+/gu, "-")}).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Docstrings mark code with backticks.
const prose = text => text.split("`").map((part, i) => i % 2 ? element("code", {}, part) : part);
const termOf = (kind, name) => Object.hasOwn(data.terms[kind], name) ? data.terms[kind][name] : null;

function explained(terms) {
  const entries = distinct(terms).filter(term => term).map(term => Object.values(term));
  return element("dl", {}, entries.flatMap(
    ([name, meaning]) => [element("dt", {}, name), element("dd", {}, prose(meaning))]));
}

// The metrics and methods of some panels, columns or estimates.
const explainedMetrics = items => explained([
  ...items.map(item => termOf("metrics", item.metric)),
  ...items.map(item => termOf("parts", item.method?.split("(")[0])),
]);

function explainedParts(cells) {
  const kinds = data.parameters.filter(parameter => !parameter.numeric).flatMap(
    ({values, of}) => distinct(cells.map(cell => of[cell])).map(index => values[index]));
  return element("details", {},
    element("summary", {}, "What these arms, policies and rules are"),
    element("p", {className: "note"}, "In formulas, m is an arm's sample mean, n its pulls so far, " +
      "σ its standard deviation, t the round and K the number of arms."),
    explained(kinds.map(kind => typeof kind === "string" && termOf("parts", kind))));
}
