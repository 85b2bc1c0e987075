// Draws the page from its JSON. Text from there is only ever written as text.

/**
 * @typedef {object} Card
 * @property {string} id
 * @property {string | null} gravity
 * @property {string} summary
 * @property {[string, string][]} facts
 * @property {string[]} needs
 * @property {string} errors
 * @property {string} plan
 *
 * @typedef {{units: string[], oddities: string[], table: string[][]}} Fold
 * @typedef {{title: string, subtitle: string, warnings: string[], errors: string[], cards: Card[], folds: Fold[]}} Page
 * @typedef {{card: Card, button: HTMLButtonElement, above: Box[], below: Box[], words: string, place: number}} Box
 */

/** With more boxes than this they are drawn small, and with more edges only the selection's are drawn. */
const MANY_BOXES = 60;
const MANY_EDGES = 150;
/** Gravest first. */
const GRAVITIES = ["failed", "destroys", "blocked", "drifted", "changes", "adds", "waits", "clean"];
const SIGNS = new Map([["+", "adds"], ["~", "changes"], ["-", "failed"], ["-/+", "destroys"], ["+/-", "destroys"]]);

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function make(tag, className, children) {
  const element = document.createElement(tag);
  element.className = className;
  children.forEach((child) => element.append(child));
  return element;
}

/** @type {Page} */
const page = JSON.parse(byId("data").textContent ?? "");
const search = /** @type {HTMLInputElement} */ (byId("search"));
const related = /** @type {HTMLInputElement} */ (byId("related"));
/** @type {Set<string | null>} */
const chosenGravities = new Set();
/** @type {Box | undefined} */
let selected;
/** @type {Set<string> | undefined} */
let chosenUnits;
const foldOf = new Map(page.folds.flatMap((fold) => fold.units.map((id) => [id, fold])));

/** @type {Map<string, Box>} */
const boxes = new Map();
for (const card of page.cards) {
  const button = make("button", card.gravity ?? "plain", [card.id, make("small", "", [card.summary])]);
  const words = [card.id, card.summary, ...card.facts.map(([, fact]) => fact), card.errors, card.plan].join("\n");
  /** @type {Box} */
  const box = { card, button, above: [], below: [], words: words.toLowerCase(), place: 0 };
  Object.assign(button, { title: `${card.id}: ${card.summary}`, tabIndex: -1, onclick: () => select(box) });
  boxes.set(card.id, box);
}
for (const box of boxes.values()) {
  box.above = box.card.needs.flatMap((id) => boxes.get(id) ?? []);
  box.above.forEach((need) => need.below.push(box));
}

/** Puts each box under all that it needs, and near them. What is in a cycle comes last. */
function layOut() {
  /** @type {Box[][]} */
  const layers = [];
  const waiting = new Set(boxes.values());
  while (waiting.size > 0) {
    const ready = [...waiting].filter((box) => !box.above.some((need) => waiting.has(need)));
    const layer = ready.length > 0 ? ready : [...waiting];
    layer.forEach((box) => (box.place = box.above.reduce((sum, need) => sum + need.place / box.above.length, 0)));
    layer.sort((a, b) => a.place - b.place || a.card.id.localeCompare(b.card.id, "en", { numeric: true }));
    layer.forEach((box, at) => {
      box.place = (at + 0.5) / layer.length;
      waiting.delete(box);
    });
    layers.push(layer);
  }
  return layers;
}

const layers = layOut().map((members) => ({ members, row: make("div", "layer", members.map((box) => box.button)) }));
const shown = () => layers.flatMap(({ members }) => members).filter((box) => !box.button.hidden);

/**
 * @param {Box} start
 * @param {"above" | "below"} way
 */
function reach(start, way) {
  const found = new Set([start]);
  found.forEach((box) => box[way].forEach((next) => found.add(next)));
  return found;
}

function drawEdges() {
  const edges = shown().flatMap((box) => box.above.filter((need) => !need.button.hidden).map((need) => [need, box]));
  const near = edges.filter((ends) => selected && ends.includes(selected));
  /** @param {Box[][]} some @param {string} className */
  const path = (some, className) => {
    const curves = some.slice(0, MANY_EDGES).map(([{ button: from }, { button: to }]) => {
      const [x1, y1] = [from.offsetLeft + from.offsetWidth / 2, from.offsetTop + from.offsetHeight];
      const [x2, y2] = [to.offsetLeft + to.offsetWidth / 2, to.offsetTop];
      return `M${x1} ${y1}C${x1} ${y1 + 24} ${x2} ${y2 - 24} ${x2} ${y2}`;
    });
    const element = document.createElementNS("http://www.w3.org/2000/svg", "path");
    element.setAttribute("d", curves.join(""));
    element.setAttribute("class", className);
    return element;
  };
  byId("edges").replaceChildren(path(edges.length > MANY_EDGES ? [] : edges, "far"), path(near, "near"));
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  const kin = related.checked && selected && new Set([...reach(selected, "above"), ...reach(selected, "below")]);
  for (const box of boxes.values()) {
    const hasGravity = chosenGravities.size === 0 || chosenGravities.has(box.card.gravity);
    const isChosen = hasGravity && (chosenUnits?.has(box.card.id) ?? true);
    box.button.hidden = !(isChosen && words.every((word) => box.words.includes(word)) && (!kin || kin.has(box)));
    box.button.tabIndex = -1;
  }
  layers.forEach(({ members, row }) => (row.hidden = members.every((box) => box.button.hidden)));
  const visible = shown();
  // The graph is one stop for the Tab key.
  const stop = visible.find((box) => box === selected) ?? visible.at(0);
  if (stop) stop.button.tabIndex = 0;
  byId("canvas").classList.toggle("large", visible.length > MANY_BOXES);
  byId("count").textContent = `${visible.length} of ${boxes.size}`;
  drawEdges();
}

/** @param {Box} box */
function describe({ card, above, below }) {
  /** @param {string} title @param {boolean} wanted @param {HTMLElement} body */
  const section = (title, wanted, body) => (wanted ? [make("h3", "", [title]), body] : []);
  /** @param {Box} to */
  const link = (to) => Object.assign(make("button", to.card.gravity ?? "plain", [to.card.id]), { onclick: () => go(to) });
  const facts = card.facts.flatMap(([name, fact], at) => [
    ...(card.facts[at - 1]?.[0] === name ? [] : [make("dt", "", [name])]),
    make("dd", "", [fact]),
  ]);
  const plan = card.plan.trim().split("\n").map((line) => {
    const tone = SIGNS.get(line.trimStart().split(" ")[0]);
    return tone ? make("span", tone, [`${line}\n`]) : `${line}\n`;
  });
  const { units, oddities, table } = foldOf.get(card.id) ?? { units: [], oddities: [], table: [] };
  const rows = table.map((cells, at) => make("tr", "", cells.map((cell) => make(at === 0 ? "th" : "td", "", [cell]))));
  const others = table.length > 0 ? make("table", "", rows) : units.join(", ");
  return [
    make("h2", "", [card.id]),
    make("p", `summary ${card.gravity ?? "plain"}`, [card.summary]),
    make("dl", "", facts),
    ...section("Errors", card.errors !== "", make("pre", "", [card.errors])),
    ...section("Unlike the others at", oddities.length > 0, make("pre", "", [oddities.join("\n")])),
    ...section("Plan", card.plan !== "", make("pre", "", plan)),
    ...section(`The same change in ${units.length} units`, units.length > 1, make("div", "values", [others])),
    ...section("Needs", above.length > 0, make("div", "links", above.map(link))),
    ...section("Needed by", below.length > 0, make("div", "links", below.map(link))),
  ];
}

/** @param {Box} box */
function select(box) {
  selected = box;
  const near = new Set([...box.above, ...box.below]);
  for (const other of boxes.values()) {
    other.button.classList.toggle("near", near.has(other));
    other.button.setAttribute("aria-pressed", String(other === box));
  }
  byId("details").replaceChildren(...describe(box));
  byId("details").scrollTop = 0;
  location.replace(`#${encodeURIComponent(box.card.id)}`);
  filter();
}

/** @param {Box | undefined} box */
function go(box) {
  if (!box) return;
  if (box.button.hidden) showAll();
  select(box);
  box.button.focus();
}

function showAll() {
  [search.value, related.checked] = ["", false];
  chosenGravities.clear();
  chosenUnits = undefined;
  document.querySelectorAll("header button").forEach((button) => button.setAttribute("aria-pressed", "false"));
  filter();
}

/**
 * The box that an arrow key leads to.
 * @param {Box} from
 * @param {string} key
 */
function beside(from, key) {
  const visible = shown();
  if (key === "ArrowLeft" || key === "ArrowRight") return visible[visible.indexOf(from) + (key === "ArrowLeft" ? -1 : 1)];
  /** @param {Box} box */
  const drop = (box) => (box.button.offsetTop - from.button.offsetTop) * (key === "ArrowUp" ? -1 : 1);
  /** @param {Box} box */
  const shift = (box) => Math.abs(box.button.offsetLeft - from.button.offsetLeft);
  return visible.filter((box) => drop(box) > 0).sort((a, b) => drop(a) - drop(b) || shift(a) - shift(b)).at(0);
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const typing = event.target === search;
  const from = event.target === document.body ? selected : shown().find((box) => box.button === event.target);
  if (event.key === "Escape") showAll();
  else if (event.key === "/" && !typing) search.focus();
  else if (typing && (event.key === "Enter" || event.key === "ArrowDown")) go(shown().at(0));
  else if (from && event.key.startsWith("Arrow")) go(beside(from, event.key));
  else return;
  event.preventDefault();
});

/** @param {string} gravity */
const having = (gravity) => [...boxes.values()].filter((box) => box.card.gravity === gravity);
for (const gravity of GRAVITIES.filter((it) => having(it).length > 0)) {
  const button = make("button", gravity, [`${gravity} (${having(gravity).length})`]);
  button.onclick = () => {
    if (!chosenGravities.delete(gravity)) chosenGravities.add(gravity);
    button.setAttribute("aria-pressed", String(chosenGravities.has(gravity)));
    filter();
  };
  byId("legend").append(button);
}

for (const { units, oddities } of page.folds) {
  const first = /** @type {Box} */ (boxes.get(units[0]));
  const name = units.length > 1 ? `${units.length} units` : units[0];
  const odd = oddities.length > 0 ? ", unlike the others" : "";
  const button = make("button", first.card.gravity ?? "plain", [`${name}: ${first.card.summary}${odd}`]);
  button.onclick = () => {
    const wasChosen = chosenUnits?.has(units[0]);
    showAll();
    if (wasChosen) return;
    chosenUnits = new Set(units);
    button.setAttribute("aria-pressed", "true");
    select(first);
  };
  byId("folds").append(button);
}
byId("folds").hidden = page.folds.length === 0;

const linked = () => [...boxes.values()].find((box) => `#${encodeURIComponent(box.card.id)}` === location.hash);
document.title = byId("title").textContent = page.title;
byId("subtitle").textContent = page.subtitle;
page.errors.forEach((error) => byId("notices").append(make("p", "failed", [`Error: ${error}`])));
page.warnings.forEach((warning) => byId("notices").append(make("p", "changes", [`Warning: ${warning}`])));
layers.forEach(({ row }) => byId("canvas").append(row));
search.oninput = related.onchange = filter;
window.onresize = drawEdges;
window.onhashchange = () => linked() !== selected && go(linked());
showAll();
go(linked() ?? GRAVITIES.flatMap(having).at(0) ?? shown().at(0));
