// DOM helpers, and the small components that all sections share.

/**
 * Replace the children of `parent`, and return it. Nested arrays are flattened and falsy values are
 * skipped. A string becomes a text node, never markup.
 */
function setChildren(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) parent.append(child);
  return parent;
}

function createElement(tag, properties, ...children) {
  return setChildren(Object.assign(document.createElement(tag), properties), children);
}

function createSvgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return setChildren(node, children);
}

const createDiv = (className, ...children) => createElement("div", { className }, children);
const createMutedText = (...children) => createElement("span", { className: "muted" }, children);
const createParagraph = (...children) => createElement("p", {}, children);
const createOption = (value, text) => createElement("option", { value }, text);

/** Return a colour swatch followed by `className`, which is null for unknown. */
function createClassLabel(className) {
  const swatch = createElement("span", { className: "swatch" });
  swatch.style.background = getClassColour(className);
  return [swatch, className ?? createElement("em", {}, "unknown")];
}

/** Return `text` next to a bar in the colour of `className`. Its length is `fraction`, from −1 to 1. */
function createBar(text, fraction, className) {
  const bar = createElement("span", { className: fraction < 0 ? "bar negative" : "bar" });
  bar.classList.toggle("clipped", Math.abs(fraction) > 1);
  bar.style.setProperty("--colour", getClassColour(className));
  bar.style.width = `${100 * Math.min(1, Math.abs(fraction))}%`;
  const track = createElement("span", { className: "track" }, bar);
  return createElement("span", { className: "amount" }, createElement("span", {}, text), track);
}

function createTable(caption, headers, rows) {
  const createRow = (cellTag, cells) => createElement("tr", {}, cells.map((cell) => createElement(cellTag, {}, cell)));
  const head = createElement("thead", {}, createRow("th", headers));
  const body = createElement("tbody", {}, rows.map((row) => createRow("td", row)));
  const table = createElement("table", {}, caption && createElement("caption", {}, caption), head, body);
  return createDiv("scrollable", table);
}

/** Scroll to the element `target`. A history entry is added, so that the Back button returns. */
function navigateTo(target) {
  history.pushState(null, "", `#${urlState}`);
  document.querySelector(".visited")?.classList.remove("visited");
  target.classList.add("visited");
  target.scrollIntoView({ block: target.matches("section") ? "start" : "center" });
  target.focus({ preventScroll: true });
}

function createLink(text, onClick, title = "") {
  const onclick = (event) => {
    event.preventDefault();
    onClick();
  };
  return createElement("a", { href: "#", onclick, title }, text);
}

const glossaryEntries = new Map(queryAll("#terms dt").map((term) => [term.textContent, term.parentElement]));

/** Return a link to the definition of `term` in the section Terms. */
function createTermLink(term, text = term) {
  const entry = Object.assign(glossaryEntries.get(term), { tabIndex: -1 });
  const link = createLink(text, () => navigateTo(entry), entry.lastChild.textContent);
  return Object.assign(link, { className: "term" });
}

/** Call `handlers[key]` when a key is pressed on `target`. All other keys are left to the browser. */
function bindKeys(target, handlers) {
  target.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(handlers, event.key)) return;
    event.preventDefault();
    handlers[event.key]();
  });
}
