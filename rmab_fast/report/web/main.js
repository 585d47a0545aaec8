// Puts the page together, and shows it again whenever a control changes.

const SECTIONS = {frontier: "Bias against regret", metrics: "Metrics", bias: "Bias by round", curves: "Regret and other curves"};
const filtered = buildFilters(byId("filters"));
const options = texts => texts.map(text => new Option(text, text));
const jobs = [];
let cells = everyCell;

function menu(name, texts, onchange) {
  const select = element("select", {onchange}, options(texts));
  return [select, element("label", {hidden: texts.length < 2}, `${name} `, select)];
}

// Each section gives the function that shows it.
const sections = Object.entries(data.plots).map(([name, {layouts, choices}]) => {
  const body = element("div");
  const show = () => {
    const layout = layouts[against.selectedIndex], [title, panels] = choices[choice.selectedIndex];
    // A layout along a part of the setting, such as the horizon, spans several settings.
    const setting = layout.settings[cells.find(cell => data.settings[cell] === byId("setting").value)];
    const own = cells.filter(cell => layout.settings[cell] === setting), drawings = [];
    body.querySelectorAll(".plot").forEach(Plotly.purge);
    body.replaceChildren(own.length ? chart(title, layout, panels, own, drawings) : "");
    jobs.push(...drawings);
    drawSoon();
  };
  const [choice, choiceLabel] = menu("Show", choices.map(([title]) => title), show);
  const [against, againstLabel] = menu("Against", layouts.map(layout => layout.x_label || "design"), show);
  byId("charts").append(element("section", {id: `chart-${name}`},
    element("h3", {}, SECTIONS[name]), choiceLabel, againstLabel, body));
  return show;
});
const parts = byId("charts").insertAdjacentElement("afterbegin", element("div"));

// One figure at a time, so that the controls answer meanwhile.
let timer;
function drawSoon() {
  clearTimeout(timer);
  byId("charts").ariaBusy = String(jobs.length > 0);
  if (!jobs.length) return;
  timer = setTimeout(() => {
    const {plot, draw} = jobs.shift();
    if (plot.isConnected) draw();
    drawSoon();
  });
}

function showPlots() {
  parts.replaceChildren(explainedParts(cells.filter(cell => data.settings[cell] === byId("setting").value)));
  sections.forEach(show => show());
}

function showAll() {
  cells = filtered();
  const setting = byId("setting"), before = setting.value, settings = distinct(cells.map(cell => data.settings[cell]));
  setting.replaceChildren(...options(settings));
  if (settings.includes(before)) setting.value = before;
  byId("count").textContent = `${cells.length.toLocaleString("en")} of ${counted(everyCell.length, "cell")}, ` +
    `in ${counted(settings.length, "setting")}.`;
  byId("choose-setting").hidden = settings.length < 2;
  byId("charts").hidden = byId("export").hidden = !cells.length;
  byId("overview").replaceChildren(...cells.length ? overview(cells) : ["No cell passes these filters."]);
  showPlots();
}

const common = data.parameters.filter(({values}) => values.length === 1);
byId("common").replaceChildren(element("small", {}, `Common to all cells. ${parameterText(common, 0)}.`));
byId("filters").onchange = showAll;
byId("filters").onreset = () => setTimeout(showAll);  // the event comes before the controls are cleared
byId("filters").onsubmit = event => event.preventDefault();
byId("setting").onchange = showPlots;
byId("export").onclick = () => exportEstimates(cells);
showAll();
