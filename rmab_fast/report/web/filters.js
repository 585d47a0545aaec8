// A filter for each parameter that varies. Each gives its element and a test of a cell.

const MOST_CHOICES = 16;

function choiceFilter({values, texts, of}) {
  const boxes = values.map(() => element("input", {type: "checkbox"}));
  const controls = boxes.map((box, i) => {
    const term = typeof values[i] === "string" && termOf("parts", values[i]);
    return element("div", {}, element("label", {}, box, " ", texts[i]),
      term && element("small", {}, prose(term[1].split("\n\n")[0])));
  });
  const read = () => {
    const chosen = boxes.map(box => box.checked);
    const text = texts.filter((_, i) => chosen[i]).join(" or ");
    return chosen.includes(true) && {text, test: cell => chosen[of[cell]]};
  };
  return {controls, read};
}

function rangeFilter({values, texts, of}) {
  const ends = [texts[values[0] === null ? 1 : 0], texts.at(-1)];
  const [low, high] = ends.map(placeholder => element("input", {type: "number", step: "any", placeholder}));
  const controls = [element("label", {}, "from ", low), element("label", {}, "to ", high)];
  const read = () => {
    const [least, most] = [Number(low.value || -Infinity), Number(high.value || Infinity)];
    const within = values.map(value => value !== null && least <= value && value <= most);
    const text = `${low.value || ends[0]} to ${high.value || ends[1]}`;
    return (low.value || high.value) && {text, test: cell => within[of[cell]]};
  };
  return {controls, read};
}

// Builds the filters in `form`, and gives a function that lists the cells that pass them.
function buildFilters(form) {
  const readers = data.parameters.filter(parameter => parameter.varies).map(parameter => {
    const many = parameter.numeric && parameter.values.length > MOST_CHOICES;
    const {controls, read} = (many ? rangeFilter : choiceFilter)(parameter);
    const summary = element("summary");
    form.append(element("details", {}, summary, element("fieldset", {ariaLabel: parameter.name}, controls)));
    return () => {
      const chosen = read();
      summary.textContent = parameter.name + (chosen ? ` = ${chosen.text}` : "");
      summary.classList.toggle("active", Boolean(chosen));
      return chosen ? chosen.test : () => true;
    };
  });
  return () => readers.reduce((cells, reader) => cells.filter(reader()), everyCell);
}
