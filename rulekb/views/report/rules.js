// The sections Rules and Attributes, and the links that lead to their cards.

const PATCH_CANVAS_SIZE = 96;

const attributesByName = new Map(report.attributes.map((attribute) => [attribute.name, attribute]));
/** An attribute's `sourceName` is its name as the rule language writes it, with quotes if needed. */
const namesBySourceName = new Map(report.attributes.map(({ name, sourceName }) => [sourceName, name]));
const rulesByName = new Map(report.statements.filter(({ name }) => name).map((rule) => [rule.name, rule]));

const joinTokens = (tokens) => tokens.map(([text]) => text).join("");

/** Scroll to the card of a rule or an attribute. Filters that hide it are cleared. */
function revealCard({ card }) {
  if (card.hidden) filterByClass("");
  navigateTo(card);
}

function filterByClass(className) {
  setField("search", "");
  setField("class", className);
  filterCards();
}

function createRuleLink(name) {
  const rule = rulesByName.get(name);
  return rule ? createLink(name, () => revealCard(rule), joinTokens(rule.tokens)) : name;
}

function createAttributeLink(name, text) {
  const attribute = attributesByName.get(name);
  if (!attribute) return text;
  const title = attribute.meaning || joinTokens(attribute.tokens);
  return Object.assign(createLink(text, () => revealCard(attribute), title), { className: "attribute" });
}

function createClassLink(className) {
  const label = createClassLabel(className);
  if (className === null) return [label[0], createTermLink("Unknown", "unknown")];
  const showRules = () => {
    filterByClass(className);
    navigateTo(getElement("rules"));
  };
  return classColours.has(className) ? createLink(label, showRules, "Show its rules") : label;
}

/** Return highlighted rule text from `tokens`, which are pairs of a text and its syntactic role. */
function createSourceBlock(tokens, linksAttributes = true) {
  const createToken = ([text, role]) => {
    const name = linksAttributes && role === "attribute" && namesBySourceName.get(text.trim());
    if (!name) return createElement("span", { className: role }, text);
    return [text.match(/^\s*/)[0], createAttributeLink(name, text.trim())];
  };
  return tokens.length > 0 && createElement("pre", {}, tokens.map(createToken));
}

const createCard = (...children) => createElement("article", { tabIndex: -1 }, children);

function createStatementCard({ classes, description, tokens }) {
  const hasClass = classes.length > 0;
  const header = [hasClass && createClassLabel(classes[0]), hasClass && description && ": ", description];
  return createCard((hasClass || description) && createParagraph(header), createSourceBlock(tokens));
}

/** Return a row of example patches. They are cut from `image` once it has loaded. */
function createPatchRow(title, patches, image) {
  const createPatch = ([x, y, side, value]) => {
    const size = PATCH_CANVAS_SIZE;
    const canvas = createElement("canvas", { width: size, height: size, role: "img", ariaLabel: `At ${x},${y}` });
    const [left, top] = [x - (side >> 1), y - (side >> 1)];
    image.addEventListener("load", () => {
      canvas.getContext("2d").drawImage(image, left, top, side, side, 0, 0, size, size);
    });
    const tooltip = `${formatNumber(value)} at ${x},${y}; ${side} px wide`;
    return createElement("span", { className: "patch", title: tooltip }, canvas);
  };
  if (!patches.length) return null;
  const [[, , , typicalValue]] = patches;
  const caption = createElement("figcaption", {}, `${title}, about ${formatNumber(typicalValue)}`);
  return createElement("figure", { className: "patches" }, patches.map(createPatch), caption);
}

function createAttributeCard({ name, meaning, tokens }, image) {
  const [lowPatches, highPatches] = Object.hasOwn(report.patches ?? {}, name) ? report.patches[name] : [[], []];
  return createCard(
    meaning && createParagraph(createElement("strong", {}, name), `: ${meaning}`),
    createSourceBlock(tokens, !meaning),
    createDiv("patch-rows", createPatchRow("Low", lowPatches, image), createPatchRow("High", highPatches, image)),
  );
}

/** Apply the search and the class filter. An attribute stays if it matches, or a visible rule tests it. */
function filterCards() {
  const searchWords = toLowerCase(getElement("search").value).split(/\s+/).filter(Boolean);
  const selectedClass = getElement("class").value;
  const matchesSearch = ({ card }) => searchWords.every((word) => toLowerCase(card.textContent).includes(word));
  for (const statement of report.statements) {
    const matchesClass = !selectedClass || statement.classes.includes(selectedClass);
    statement.card.hidden = !(matchesClass && matchesSearch(statement));
  }
  const isVisible = ({ card }) => !card.hidden;
  const visibleStatements = report.statements.filter(isVisible);
  const visibleTokens = new Set(visibleStatements.flatMap(({ tokens }) => tokens.map(([text]) => text.trim())));
  for (const attribute of report.attributes) {
    attribute.card.hidden = !(visibleTokens.has(attribute.sourceName) || (!selectedClass && matchesSearch(attribute)));
  }
  const visibleHeadings = new Set(visibleStatements.map(({ heading }) => heading));
  for (const heading of queryAll("#listing h3")) heading.hidden = !visibleHeadings.has(heading.textContent);

  const formatStatus = (itemsByName, noun) => {
    const total = formatCount(itemsByName.size, noun);
    if (!searchWords.length && !selectedClass) return `${total}.`;
    const visibleCount = [...itemsByName.values()].filter(isVisible).length;
    return visibleCount ? `${formatInteger(visibleCount)} of ${total} shown.` : `No ${noun} matches.`;
  };
  const patchNote = report.images
    ? ` The patches are of ${report.images[0].name}, with a ring where the attribute is low, or high.`
    : "";
  getElement("rules-status").textContent = formatStatus(rulesByName, "rule");
  getElement("attributes-status").textContent = formatStatus(attributesByName, "attribute") + patchNote;
}

function initRules() {
  const image = report.images && createElement("img", { src: report.images[0].imageUrl });
  for (const statement of report.statements) statement.card = createStatementCard(statement);
  for (const attribute of report.attributes) attribute.card = createAttributeCard(attribute, image);
  const listing = report.statements.map(({ heading, card }, index) => [
    heading && heading !== report.statements[index - 1]?.heading && createElement("h3", {}, heading),
    card,
  ]);
  setChildren(getElement("listing"), listing);
  setChildren(getElement("meanings"), report.attributes.map(({ card }) => card));
  const classOptions = report.classes.map(({ name }) => createOption(name, name));
  setChildren(getElement("class"), createOption("", "All classes"), classOptions);
  bindField("search", filterCards);
  bindField("class", filterCards);
  filterCards();
}
