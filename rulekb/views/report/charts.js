// SVG charts. An axis starts at 0, and has a `title`, a `max` and optionally a `minStep` between ticks.

const PLOT_AREA = { left: 46, top: 10, width: 256, height: 150, right: 14, bottom: 40 };

/** Return round tick values for an axis. With a `minStep`, 2.5 is not used, so counts stay integers. */
function computeTicks({ max, minStep = 0 }) {
  const roughStep = Math.max(max / 4, minStep);
  const magnitude = 10 ** Math.floor(Math.log10(roughStep));
  const multipliers = minStep ? [1, 2, 5, 10] : [1, 2, 2.5, 5, 10];
  const step = magnitude * multipliers.find((multiplier) => multiplier * magnitude >= roughStep);
  return Array.from({ length: Math.floor(max / step + 1e-9) + 1 }, (_, index) => index * step);
}

/** Return a figure with two axes. `drawData` gets the functions that map data to SVG coordinates. */
function createChart(caption, xAxis, yAxis, drawData) {
  const { left, top, width, height, right, bottom } = PLOT_AREA;
  const scaleX = (value) => left + (width * value) / xAxis.max;
  const scaleY = (value) => top + height * (1 - value / yAxis.max);
  const createText = (text, x, y, anchor, attributes) =>
    createSvgElement("text", { x, y, "text-anchor": anchor, ...attributes }, text);
  const svg = createSvgElement(
    "svg",
    {
      viewBox: `0 0 ${left + width + right} ${top + height + bottom}`,
      role: "img",
      "aria-label": `${yAxis.title} against ${xAxis.title}`,
    },
    computeTicks(yAxis).map((value) => [
      createSvgElement("path", { class: "grid", d: `M${left} ${scaleY(value)}h${width}` }),
      createText(formatNumber(value), left - 5, scaleY(value) + 4, "end"),
    ]),
    computeTicks(xAxis).map((value) => createText(formatNumber(value), scaleX(value), scaleY(0) + 15, "middle")),
    createText(xAxis.title, left + width / 2, scaleY(0) + 33, "middle"),
    createText(yAxis.title, -top - height / 2, 10, "middle", { transform: "rotate(-90)" }),
    drawData(scaleX, scaleY),
  );
  return createElement("figure", { className: "chart" }, createElement("figcaption", {}, caption), svg);
}

/** Return the histogram of one class's region diameters, which are in `unit`. */
function createHistogram({ class: className, histogram: counts, edges }, unit) {
  const xAxis = { title: `Diameter (${unit})`, max: edges.at(-1) };
  const yAxis = { title: "Regions", max: Math.max(...counts), minStep: 1 };
  const fill = classColours.get(className) ?? "var(--muted)";
  return createChart(createClassLabel(className), xAxis, yAxis, (scaleX, scaleY) =>
    counts.map((count, bin) => {
      const rectangle = {
        x: scaleX(edges[bin]),
        y: scaleY(count),
        width: scaleX(edges[1]) - scaleX(0) - 1,
        height: scaleY(0) - scaleY(count),
        fill,
      };
      const range = `${formatNumber(edges[bin])} to ${formatNumber(edges[bin + 1])} ${unit}`;
      const tooltip = createSvgElement("title", {}, `${formatCount(count, "region")} of ${range}`);
      return createSvgElement("rect", rectangle, tooltip);
    }),
  );
}

/** Return a line chart. Each line has `points`, and optionally `className`, `hasMarkers` and `isGuide`. */
function createLineChart(caption, xAxis, yAxis, lines) {
  return createChart(caption, xAxis, yAxis, (scaleX, scaleY) =>
    lines.map(({ points, className, hasMarkers, isGuide }) => {
      const colour = classColours.get(className) ?? "var(--blue)";
      const coordinates = points.map(([x, y]) => [scaleX(x), scaleY(y)]);
      const style = isGuide ? { class: "guide" } : { class: "curve", stroke: colour };
      const tooltip = className && createSvgElement("title", {}, className);
      return [
        createSvgElement("polyline", { points: coordinates.join(" "), ...style }, tooltip),
        hasMarkers && coordinates.map(([cx, cy]) => createSvgElement("circle", { cx, cy, r: 3, fill: colour })),
      ];
    }),
  );
}
