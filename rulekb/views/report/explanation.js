// The explanation pane. The arrays that are destructured here are the named tuples of
// views/layout.py and views/summary.py, with their fields in order.

const MAX_REASONS_SHOWN = 3;
const MAX_RULES_SHOWN = 5;
const SYMBOL_CLASSES = { "✓": "holds", "✗": "fails" };

function createCollapsible(summary, ...children) {
  return createElement("details", {}, createElement("summary", {}, summary), children);
}

/** Return the opening sentence: the label in bold, then `children`. */
function createSentence(label, ...children) {
  return createElement("p", { className: "sentence" }, createElement("strong", {}, createClassLabel(label)), children);
}

function createConditionLine([selector, , description, attribute, symbol]) {
  const marker = createElement("span", { className: SYMBOL_CLASSES[symbol] ?? "partly" }, `${symbol} `);
  const code = createElement("code", {}, createAttributeLink(attribute, selector));
  return createDiv("condition", marker, code, ` ${description}`);
}

function createReasonItem([rule, share, text, conditions, details]) {
  const shareText = share === null ? "·" : share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
  const body = createElement(
    "div",
    {},
    createElement("div", {}, text, rule && [" (", createRuleLink(rule), ")"]),
    conditions.map(createConditionLine),
    details.map((detail) => createDiv("condition muted", detail)),
  );
  return createElement("li", {}, createElement("strong", {}, shareText), body);
}

const createReasonList = (reasons) => createElement("ul", { className: "reasons" }, reasons.map(createReasonItem));

function createAmountsLine(source, amounts) {
  const bars = amounts.map(([className, text, barFraction]) => createBar(text || "·", barFraction, className));
  return createDiv("line", createElement("span", {}, source), bars);
}

function createSectionEntry([kind, source, amounts, note, conditions, coverClass]) {
  if (kind === "more") {
    const ending = amounts.length ? ", but for neither of these classes." : ": see the tests for unknown.";
    return createDiv("entry muted", source + ending);
  }
  const title = [
    kind === "rule" ? createRuleLink(source) : source,
    coverClass !== null && [" for ", createClassLabel(coverClass)],
  ];
  return createDiv(
    "entry",
    createAmountsLine(title, amounts),
    note && createDiv("condition muted", note),
    conditions.map(createConditionLine),
  );
}

/** Return one section of the exact sum. All but the strongest rules of a level are collapsed. */
function createSection([kind, title, note, columns, lines, totals], isAdditive) {
  const ruleLines = kind === "level" && isAdditive ? lines.filter(([lineKind]) => lineKind === "rule") : [];
  const collapsedLines = new Set(ruleLines.length > MAX_RULES_SHOWN + 1 ? ruleLines.slice(MAX_RULES_SHOWN) : []);
  const headers = columns.map((column) => createElement("span", {}, isAdditive ? createClassLabel(column) : column));
  const totalAmounts = totals.map((total, index) => [columns[index], total, 0]);
  return [
    createElement("h4", { className: "line" }, createElement("span", {}, title), headers),
    note && createParagraph(createMutedText(note)),
    totals.length > 0 && createAmountsLine(createTermLink("Score"), totalAmounts),
    lines.filter((line) => !collapsedLines.has(line)).map(createSectionEntry),
    collapsedLines.size > 0 &&
      createCollapsible(formatCount(collapsedLines.size, "more rule"), [...collapsedLines].map(createSectionEntry)),
  ];
}

function createExplanation([summary, isAdditive, classScores, sections]) {
  const [[label, margin, notes], cause, reasons, opposingReason] = summary;
  const createScoreLine = ([className, score, probability, barFraction]) =>
    createAmountsLine(createClassLabel(className), [[className, probability || score, barFraction]]);
  const collapsedReasons = reasons.slice(MAX_REASONS_SHOWN);
  const breakdown = createCollapsible(
    isAdditive ? "The exact sum" : "The rules in full",
    classScores.map(createScoreLine),
    sections.map((section) => createSection(section, isAdditive)),
  );
  breakdown.open = loadState("sum") !== "";
  breakdown.firstChild.onclick = () => saveState("sum", breakdown.open ? "" : "open");
  return [
    createSentence(label, margin + cause),
    notes.map((note) => createParagraph(note)),
    createReasonList(reasons.slice(0, MAX_REASONS_SHOWN)),
    collapsedReasons.length > 0 &&
      createCollapsible(formatCount(collapsedReasons.length, "more reason"), createReasonList(collapsedReasons)),
    opposingReason && [createElement("h4", {}, "Against"), createReasonList([opposingReason])],
    sections.length > 0 && breakdown,
  ];
}

function setExplanationPane(heading, ...children) {
  setChildren(getElement("why"), createElement("h3", {}, heading), children).scrollTop = 0;
}
