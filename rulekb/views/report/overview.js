// The first section: region statistics for images, or class counts and metrics for a table.

const MAX_MATRIX_CLASSES = 10;
const MAX_CONFUSIONS_SHOWN = 10;

function createClassTable(headers, rows) {
  return Object.assign(createTable("", ["Class", ...headers], rows), { id: "classes" });
}

/** Format a pair of a mean and a standard deviation, both multiplied by `factor`. */
function formatSpread(spread, factor = 1) {
  if (!spread) return "–";
  const [mean, deviation] = spread;
  return `${formatNumber(mean * factor)} ± ${formatNumber(+(deviation * factor).toPrecision(2))}`;
}

/** Return the smallest power of 1,000 that makes the largest density of `classes` at least 1. */
function getDensityFactor({ classes }) {
  const maxDensity = Math.max(...classes.map(({ density }) => density));
  return 1000 ** Math.max(0, Math.ceil(-Math.log10(maxDensity || 1) / 3));
}

function createDensityHeader(statistics) {
  const factor = getDensityFactor(statistics);
  const unit = `${statistics.unit}${statistics.axes === 3 ? "³" : "²"}`;
  return createTermLink("Density", `Per ${factor > 1 ? formatInteger(factor) : ""} ${unit}`);
}

const createMedianHeader = ({ unit }) => createTermLink("Diameter", `Median diameter (${unit})`);

/** The table of classes shows `totals`: the statistics of the stacks, or else `pageStatistics`. */
function createImageOverview(totals, pageStatistics, images) {
  const { classes } = pageStatistics;
  const createClassRow = ({ class: className, share, count, density, quartiles: [lower, median, upper] }) => [
    createClassLink(className),
    createBar(formatPercent(share), share, className),
    formatInteger(count),
    count ? formatNumber(median) : "–",
    count > 1 ? `${formatNumber(lower)} to ${formatNumber(upper)}` : "–",
    formatNumber(density * getDensityFactor(totals)),
  ];
  const createSpreadRow = ({ class: className, spread }) => [
    createClassLabel(className),
    formatSpread(spread.share, 100),
    formatSpread(spread.count),
    formatSpread(spread.median),
    formatSpread(spread.density, getDensityFactor(pageStatistics)),
  ];
  const createImageRow = ({ name }, imageIndex) => [
    createLink(name, () => openImage(imageIndex)),
    ...classes.map(({ by_image: byImage }) => [
      formatPercent(byImage[imageIndex].share),
      createMutedText(` (${formatInteger(byImage[imageIndex].count)})`),
    ]),
  ];
  const headers = [
    createTermLink("Share"),
    createTermLink("Region", "Regions"),
    createMedianHeader(totals),
    createTermLink("Middle half"),
    createDensityHeader(totals),
  ];
  const histograms = totals.classes
    .filter(({ count }) => count > 1)
    .map((statistics) => createHistogram(statistics, totals.unit));
  const pageNote = report.volumeStatistics
    ? "The first table counts regions in 3D, with the diameters of spheres. The rest of the report shows each section."
    : "Each page counts as one image, so an object that spans several pages is counted on each.";
  return [
    report.unreadableImages.length > 0 &&
      createParagraph(`Not included, because they could not be read: ${report.unreadableImages.join("; ")}.`),
    images.some(({ page }) => page) && createParagraph(pageNote),
    createClassTable(headers, totals.classes.map(createClassRow)),
    createDiv("charts", histograms),
    images.length > 1 &&
      createDiv(
        "side-by-side",
        createTable(
          "Between the images: mean ± standard deviation",
          ["Class", "Share (%)", "Regions", createMedianHeader(pageStatistics), createDensityHeader(pageStatistics)],
          classes.map(createSpreadRow),
        ),
        createTable(
          "Each image: share (regions)",
          ["Image", ...classes.map((statistics) => createClassLabel(statistics.class))],
          images.map(createImageRow),
        ),
      ),
  ];
}

/** `counts` has the number of unknown rows first. `metrics` is null if the table has no true classes. */
function createTableOverview({ classNames, counts, notes }, metrics) {
  const rowCount = sum(counts);
  const classMetrics = new Map(Object.entries(metrics?.per_class ?? {}));
  const showsAuc = classNames.length > 2 && Boolean(metrics?.auc);
  const formatMetrics = ({ total, recall, precision, auc }) => [
    formatInteger(total),
    formatPercent(recall),
    formatPercent(precision),
    ...(showsAuc ? [auc?.toFixed(3) ?? "–"] : []),
  ];
  const createRow = ([className, count]) => [
    createClassLink(className),
    createBar(formatPercent(count / rowCount), count / rowCount, className),
    formatInteger(count),
    ...(classMetrics.has(className) ? formatMetrics(classMetrics.get(className)) : []),
  ];
  const headers = ["Given to", "Rows"];
  if (metrics) headers.push("Truly so", createTermLink("Recall"), createTermLink("Precision"));
  if (showsAuc) headers.push(createTermLink("AUC"));
  const classCounts = classNames.map((className, index) => [className, counts[index + 1]]);
  if (counts[0]) classCounts.push([null, counts[0]]);
  if (classNames.length > MAX_MATRIX_CLASSES) classCounts.sort((a, b) => b[1] - a[1]);
  return [
    metrics && [createHeadline(metrics), createCurves(metrics)],
    createDiv(
      "side-by-side",
      createClassTable(headers, classCounts.map(createRow)),
      metrics && createConfusionTable(metrics),
    ),
    notes.map((note) => createParagraph(createMutedText(note))),
  ];
}

function createHeadline(metrics) {
  const createTile = (term, text) => createElement("li", {}, createElement("strong", {}, text), createTermLink(term));
  const probabilityMetrics = [
    ["AUC", metrics.auc],
    ["Log loss", metrics.log_loss],
    ["Calibration error", metrics.calibration_error],
  ];
  return [
    createElement(
      "ul",
      { id: "headline" },
      createTile("Accuracy", formatPercent(metrics.accuracy)),
      metrics.unknown > 0 && createTile("Unknown", formatPercent(metrics.unknown)),
      probabilityMetrics.map(([term, value]) => value !== null && createTile(term, value.toFixed(3))),
    ),
    createParagraph(createMutedText(`Measured on the ${formatCount(metrics.total, "row")} with a true class.`)),
  ];
}

/** Return the charts of the ROC curves, the calibration, and the cost by threshold. */
function createCurves({ rocCurves, calibration, cut_offs: thresholds, currentThreshold, positive }) {
  const createAxis = (title, max = 1) => ({ title, max });
  const createMarkedLine = (points) => ({ points, className: positive, hasMarkers: true });
  const diagonal = { points: [[0, 0], [1, 1]], isGuide: true };
  const rocLines = Object.entries(rocCurves).map(([className, points]) => ({ className, points }));
  const maxCost = Math.max(...thresholds.map(({ cost }) => cost));
  return createDiv(
    "charts",
    rocLines.length > 0 &&
      createLineChart(
        [createTermLink("AUC", "ROC curve"), ` of ${positive ?? "each class"}`],
        createAxis("Share of other rows given the class"),
        createAxis("Recall"),
        [diagonal, ...rocLines],
      ),
    calibration.length > 0 &&
      createLineChart(
        [createTermLink("Calibration error", "Calibration"), ` of ${positive ?? "the likeliest class"}`],
        createAxis("Stated probability"),
        createAxis("Came true"),
        [diagonal, createMarkedLine(calibration.map((bin) => [bin.predicted, bin.observed]))],
      ),
    maxCost > 0 &&
      createLineChart(
        [createTermLink("Cost a row", "Cost"), " by cut-off (dashed: in use)"],
        createAxis(`Probability from which ${positive} is given`),
        createAxis("Cost a row", maxCost),
        [
          { points: [[currentThreshold, 0], [currentThreshold, maxCost]], isGuide: true },
          createMarkedLine(thresholds.map(({ cut_off: threshold, cost }) => [threshold, cost])),
        ],
      ),
  );
}

/** Return the confusion matrix or, with many classes, its largest off-diagonal entries. */
function createConfusionTable({ classes, confusion, unknown }) {
  const predictedClasses = unknown ? [...classes, null] : classes;
  if (classes.length <= MAX_MATRIX_CLASSES) {
    const createCell = (row, column) =>
      createElement(row === column ? "strong" : "span", {}, formatInteger(confusion[row][column]));
    const rows = classes.map((className, row) => [
      createClassLabel(className),
      ...predictedClasses.map((_, column) => createCell(row, column)),
    ]);
    return createTable("", ["True ↓ given →", ...predictedClasses.map(createClassLabel)], rows);
  }
  const entries = classes.flatMap((actual, row) =>
    predictedClasses.map((predicted, column) => ({ actual, predicted, count: confusion[row][column] })),
  );
  const rows = entries
    .filter(({ actual, predicted, count }) => actual !== predicted && count)
    .sort((a, b) => b.count - a.count)
    .slice(0, MAX_CONFUSIONS_SHOWN)
    .map(({ actual, predicted, count }) => [...[actual, predicted].map(createClassLabel), formatInteger(count)]);
  return rows.length > 0 && createTable("The commonest errors", ["True", "Given", "Rows"], rows);
}

function initOverview() {
  const { images, regionStatistics, table, metrics } = report;
  const totals = report.volumeStatistics ?? regionStatistics;
  const content = images ? createImageOverview(totals, regionStatistics, images) : createTableOverview(table, metrics);
  getElement("overview").append(createElement("div", {}, content));
  const sampleCount = sum(images ? totals.classes.map(({ count }) => count) : table.counts);
  const sizes = [formatCount(sampleCount, sampleNoun), report.rulebaseSize];
  if (images?.length > 1) sizes.unshift(formatCount(images.length, "image"));
  getElement("summary").textContent = ` · ${sizes.join(" · ")}`;
}
