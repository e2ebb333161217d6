// A table's rows and an image's regions behind one interface. A sample is identified by its index.
//
//   count, columns, subsets   the content of the list (see list.js)
//   note, filterExample       text under the list, and for the placeholder of its filter
//   getNumber, findIndex      convert between an index and the number that the reader sees
//   notFoundMessage           text for a number that has no index
//   explain                   the content of the explanation pane for an index

function createLabelColumn(name, getLabel) {
  return {
    name,
    getValue: (index) => getLabel(index) ?? "unknown",
    render: (index) => createClassLabel(getLabel(index)),
  };
}

function createClassSubsets(getLabel, hasUnknown) {
  const labels = [...classColours.keys(), ...(hasUnknown ? [null] : [])];
  return labels.map((label) => ({ title: label ?? "Unknown", predicate: (index) => getLabel(index) === label }));
}

function createNotStoredNote(storedSamples, explainOption) {
  const text = `The full explanation is not stored: the report had room only for ${storedSamples}. `;
  const command = createElement("code", {}, `rulekb explain ${explainOption}`);
  return createParagraph(createMutedText(text, command, " gives it."));
}

/** `predicted` and `truth` are class indices, or −1 for none. `shortReasons` covers the last rows. */
function createRowSamples(table) {
  const { classNames, columns, counts, numbers, cells } = table;
  const { predicted, truth, confidence, confidenceTexts, explanations, shortReasons } = table;
  const count = numbers.length;
  const totalCount = sum(counts);
  const explainedCount = count - shortReasons.length;
  const priority = report.metrics ? "wrong and the least certain" : "least certain";
  const getLabel = (index) => classNames[predicted[index]] ?? null;
  const isWrong = (index) => truth[index] >= 0 && truth[index] !== predicted[index];
  const createMarker = (index) =>
    createElement("span", { className: isWrong(index) ? "fails" : "holds" }, isWrong(index) ? "✗ " : "✓ ");
  const confidenceColumn = {
    name: "Confidence",
    getValue: (index) => 100 * confidence[index],
    render: (index) => (predicted[index] < 0 ? "–" : confidenceTexts[index]),
  };
  const truthColumn = {
    name: "True",
    getValue: (index) => classNames[truth[index]] ?? "",
    render: (index) => truth[index] >= 0 && [createMarker(index), classNames[truth[index]]],
  };
  const createShortExplanation = (index) => [
    createSentence(getLabel(index), predicted[index] >= 0 && ` (${confidenceTexts[index]})`),
    createReasonList(shortReasons[index - explainedCount].filter(Boolean).map((text) => ["", null, text, [], []])),
    createNotStoredNote(`${formatInteger(explainedCount)} rows, the ${priority}`, `--row ${numbers[index]}`),
  ];
  const note =
    count < totalCount ? `Of the table's ${formatInteger(totalCount)} rows, only the ${priority} are listed.` : "";
  const numericColumn = columns.find((name, column) => !/\s/.test(name) && parseNumber(cells[0][column]) > 1);
  return {
    count,
    note,
    filterExample: numericColumn === undefined ? "column=value" : `${numericColumn}>5`,
    columns: [
      { name: "Row", getValue: (index) => numbers[index] },
      createLabelColumn("Given", getLabel),
      confidenceColumn,
      ...(report.metrics ? [truthColumn] : []),
      ...columns.map((name, column) => ({ name, getValue: (index) => cells[index][column] })),
    ],
    subsets: [
      ...(report.metrics ? [{ title: "Wrong rows", predicate: isWrong }] : []),
      ...createClassSubsets(getLabel, counts[0]),
    ],
    getNumber: (index) => numbers[index],
    findIndex: (number) => numbers.indexOf(number),
    notFoundMessage: note || `The rows run from 1 to ${formatInteger(totalCount)}.`,
    explain: (index) => [
      truth[index] >= 0 &&
        createParagraph(
          createMarker(index),
          createMutedText("Its true class is "),
          createClassLabel(classNames[truth[index]]),
        ),
      explanations[numbers[index]] ? createExplanation(explanations[numbers[index]]) : createShortExplanation(index),
    ],
  };
}

/** `explanations` and `shortReasons` are keyed by region number, which is the index plus 1. */
function createRegionSamples(image) {
  const { labels, pixelCounts, unit, page, explanations, shortReasons } = image;
  const classNames = new Map(report.classes.map(({ number, name }) => [number, name]));
  const diameters = decodeArray(image.diameters, Float32Array);
  const totalPixels = sum(pixelCounts);
  const getLabel = (index) => classNames.get(labels[index]) ?? null;
  const formatPixels = (index) => formatInteger(pixelCounts[index]);
  const formatDiameter = (index) => formatNumber(diameters[index]);
  const formatShare = (index) => formatPercent(pixelCounts[index] / totalPixels);
  const createSizeNote = (index) =>
    createMutedText(
      `${formatPixels(index)} px, ${formatDiameter(index)} ${unit} across, ${formatShare(index)} of the image.`,
      pixelCounts[index] > 1 && " The figures below are means over it.",
    );
  const createShortExplanation = (index) => {
    const [confidenceText, ruleNames] = shortReasons[index + 1];
    const ruleLinks = ruleNames.map((name, rank) => [rank > 0 && ", ", createRuleLink(name)]);
    const storedRegions = `${formatCount(Object.keys(explanations).length, "region")}, the largest of each class`;
    return [
      createSentence(
        getLabel(index),
        confidenceText && ` (${confidenceText})`,
        ruleLinks.length > 0 && [", mainly by ", ruleLinks],
        ".",
      ),
      createNotStoredNote(storedRegions, `${page ? `--page ${page} ` : ""}--region ${index + 1}`),
    ];
  };
  const hasUnknown = report.regionStatistics.classes.some((statistics) => statistics.class === null);
  return {
    count: labels.length,
    note: "",
    filterExample: "diameter>20",
    columns: [
      { name: "Region", getValue: (index) => index + 1 },
      createLabelColumn("Class", getLabel),
      { name: "Diameter", title: `Diameter (${unit})`, getValue: (index) => diameters[index], render: formatDiameter },
      { name: "Pixels", getValue: (index) => pixelCounts[index], render: formatPixels },
      { name: "Share", getValue: (index) => (100 * pixelCounts[index]) / totalPixels, render: formatShare },
    ],
    subsets: createClassSubsets(getLabel, hasUnknown),
    getNumber: (index) => index + 1,
    findIndex: (number) => (Number.isInteger(number) && number <= labels.length ? number - 1 : -1),
    notFoundMessage: `The regions run from 1 to ${formatInteger(labels.length)}.`,
    explain: (index) => [
      createParagraph(createSizeNote(index)),
      explanations[index + 1] ? createExplanation(explanations[index + 1]) : createShortExplanation(index),
    ],
  };
}
