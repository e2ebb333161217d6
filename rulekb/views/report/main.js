// The entry point. It runs after all other scripts.

document.body.className = report.images ? "image-report" : "table-report";
for (const node of queryAll(".images-only")) node.hidden = !report.images;
for (const node of queryAll(".metrics-only")) node.hidden = !report.metrics;
for (const node of queryAll(".noun")) node.textContent = sampleNoun;
for (const anchor of queryAll("nav a")) {
  anchor.replaceWith(createLink(anchor.textContent, () => navigateTo(getElement(anchor.hash.slice(1)))));
}

initRules();
initOverview();
initSamples();
