// The sortable, filterable list of rows or regions.

const PAGE_SIZE = 100;
const COMPARISON_PATTERN = /^(.+?)(<=|>=|!=|<>|<|>|=)(.*)$/;
/** For each operator, the results of `compareValues` that satisfy it. */
const OPERATOR_SIGNS = { "<": [-1], "<=": [-1, 0], "=": [0], ">=": [0, 1], ">": [1], "<>": [-1, 1], "!=": [-1, 1] };
const KEY_OFFSETS = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity, Enter: 0 };

const compareText = new Intl.Collator("en", { numeric: true, sensitivity: "accent" }).compare;
const toLowerCase = (value) => String(value).toLowerCase();

/** Parse a number, which may have a decimal comma or thousands separators. Other text gives NaN. */
function parseNumber(value) {
  if (typeof value === "number") return value;
  const hasThousandsSeparators = /^-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(value);
  return value.trim() ? Number(value.replaceAll(",", hasThousandsSeparators ? "" : ".")) : NaN;
}

/** Return −1, 0 or 1. Numbers sort before text. */
function compareValues(left, right) {
  const [leftNumber, rightNumber] = [parseNumber(left), parseNumber(right)];
  if (Number.isNaN(leftNumber) && Number.isNaN(rightNumber)) return Math.sign(compareText(left, right));
  return Number.isNaN(leftNumber) ? 1 : Number.isNaN(rightNumber) ? -1 : Math.sign(leftNumber - rightNumber);
}

/**
 * Return a predicate on sample indices for each word or comparison, such as `age>60`, in `text`.
 * Quotes keep spaces within a token. Throws a RangeError if a comparison names no column.
 */
function parseFilter(text, columns) {
  const tokens = text.replace(/\s*([<>=!]+)\s*/g, "$1").match(/(?:"[^"]*"?|[^\s"])+/g) ?? [];
  return tokens.map((quotedToken) => {
    const token = quotedToken.replaceAll('"', "");
    const [, name, operator, operand] = token.match(COMPARISON_PATTERN) ?? [];
    if (!name) {
      return (index) => columns.some(({ getValue }) => toLowerCase(getValue(index)).includes(toLowerCase(token)));
    }
    const column = columns.findLast((candidate) => toLowerCase(candidate.name) === toLowerCase(name));
    if (!column) throw new RangeError(`No column is called “${name}”. Put a name with spaces in quotes.`);
    const isEqualityTest = ["=", "<>", "!="].includes(operator);
    return (index) => {
      const value = column.getValue(index);
      const isComparable = value !== "" && Number.isNaN(parseNumber(value)) === Number.isNaN(parseNumber(operand));
      return (isEqualityTest || isComparable) && OPERATOR_SIGNS[operator].includes(compareValues(value, operand));
    };
  });
}

/**
 * A paged table of `samples` (see samples.js), which are identified by index.
 * A column has a `name`, a `getValue` to sort and filter by, and optionally a `title` and a `render`.
 */
class SampleList {
  constructor(samples, onSelect) {
    Object.assign(this, { samples, onSelect, page: 0, selectedIndex: -1 });
    const headers = samples.columns.map(({ name, title }, columnIndex) =>
      createElement("th", {}, createElement("button", { onclick: () => this.sortBy(columnIndex) }, title ?? name)),
    );
    const head = createElement("thead", {}, createElement("tr", {}, headers));
    this.body = createElement("tbody", {});
    setChildren(getElement("list"), createElement("table", { role: "grid" }, head, this.body));
    const keyHandlers = Object.entries(KEY_OFFSETS).map(([key, offset]) => [key, () => this.moveFocus(offset)]);
    bindKeys(this.body, Object.fromEntries(keyHandlers));
    const subsetOptions = samples.subsets.map(({ title }, index) => createOption(index, title));
    setChildren(getElement("only"), createOption("", `All ${sampleNoun}s`), subsetOptions);
    bindField("filter", () => this.filterAndSort());
    bindField("only", () => this.filterAndSort());
    getElement("previous-page").onclick = () => this.renderPage(this.page - 1);
    getElement("next-page").onclick = () => this.renderPage(this.page + 1);
    this.filterAndSort();
  }

  /** The state `sort` is the column's number from 1, negated for descending order. */
  sortBy(columnIndex) {
    const columnNumber = columnIndex + 1;
    saveState("sort", +loadState("sort") === columnNumber ? -columnNumber : columnNumber);
    this.filterAndSort();
  }

  filterAndSort() {
    const { columns, count, subsets } = this.samples;
    const sortState = columns[Math.abs(loadState("sort")) - 1] ? +loadState("sort") : 1;
    const { getValue } = columns[Math.abs(sortState) - 1];
    let predicates = [() => false];
    try {
      predicates = parseFilter(getElement("filter").value, columns);
      this.filterError = "";
    } catch (error) {
      this.filterError = error.message;
    }
    const subset = subsets[getElement("only").value];
    if (subset) predicates.push(subset.predicate);
    this.order = [...Array(count).keys()].filter((index) => predicates.every((predicate) => predicate(index)));
    this.order.sort((a, b) => Math.sign(sortState) * compareValues(getValue(a), getValue(b)));
    queryAll("#list th").forEach((header, index) => {
      header.ariaSort = index + 1 === sortState ? "ascending" : index + 1 === -sortState ? "descending" : null;
    });
    this.renderPage(0);
  }

  renderPage(page) {
    const { columns, count, note } = this.samples;
    const matchCount = this.order.length;
    const start = page * PAGE_SIZE;
    const pageIndices = this.order.slice(start, start + PAGE_SIZE);
    const createRow = (sampleIndex) => {
      const cells = columns.map(({ getValue, render }) =>
        createElement("td", {}, render ? render(sampleIndex) : String(getValue(sampleIndex))),
      );
      return createElement("tr", { sampleIndex, onclick: () => this.onSelect(sampleIndex) }, cells);
    };
    this.page = page;
    setChildren(this.body, pageIndices.map(createRow));
    this.highlightSelection();
    getElement("list").scrollTop = 0;
    const range = `${formatInteger(start + 1)} to ${formatInteger(start + pageIndices.length)}`;
    const filterNote = matchCount < count ? ` that match, among ${formatInteger(count)}` : "";
    const status = pageIndices.length
      ? `${range} of ${formatCount(matchCount, sampleNoun)}${filterNote}.`
      : `No ${sampleNoun} matches.`;
    getElement("list-status").textContent = this.filterError || `${status} ${note}`;
    const hidden = matchCount <= PAGE_SIZE;
    Object.assign(getElement("previous-page"), { hidden, disabled: page === 0 });
    Object.assign(getElement("next-page"), { hidden, disabled: start + PAGE_SIZE >= matchCount });
  }

  /** Mark and return the selected row. It is the only tab stop, or else the first row is. */
  highlightSelection() {
    const rows = [...this.body.rows];
    const selectedRow = rows.find((row) => row.sampleIndex === this.selectedIndex);
    for (const row of rows) {
      row.tabIndex = row === (selectedRow ?? rows[0]) ? 0 : -1;
      row.ariaSelected = row === selectedRow;
    }
    return selectedRow;
  }

  /** Select a sample and, if it passes the filters, scroll the list (not the page) to its row. */
  setSelection(sampleIndex) {
    this.selectedIndex = sampleIndex;
    const page = Math.floor(this.order.indexOf(sampleIndex) / PAGE_SIZE);
    if (page >= 0 && page !== this.page) this.renderPage(page);
    const row = this.highlightSelection();
    if (!row) return;
    const container = getElement("list");
    const minScroll = row.offsetTop + row.offsetHeight - container.clientHeight;
    const maxScroll = row.offsetTop - this.body.offsetTop;
    container.scrollTop = Math.min(Math.max(container.scrollTop, minScroll), maxScroll);
  }

  /** Select the sample that is listed `offset` rows after the sample `originIndex`. */
  moveSelection(offset, originIndex = this.selectedIndex) {
    const position = clamp(this.order.indexOf(originIndex) + offset, 0, this.order.length - 1);
    if (this.order.length) this.onSelect(this.order[position]);
  }

  /** Move from the focused row. If that row is not selected yet, the down arrow selects it. */
  moveFocus(offset) {
    const { sampleIndex } = document.activeElement;
    this.moveSelection(sampleIndex !== this.selectedIndex && offset === 1 ? 0 : offset, sampleIndex);
    this.highlightSelection()?.focus({ preventScroll: true });
  }
}
