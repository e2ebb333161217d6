// Keeps the list, the image viewer, the number field and the explanation pane on the same sample.

let samples, sampleList, imageViewer;

/** Highlight and explain the sample at `index`, or none if it is negative. Returns its number. */
function showSample(index) {
  const number = index < 0 ? "" : samples.getNumber(index);
  saveState("number", number);
  sampleList.setSelection(index);
  imageViewer?.selectRegion(number);
  if (index < 0) setExplanationPane("Why?", createParagraph(`Choose a ${sampleNoun} to see why it got its label.`));
  else setExplanationPane(`${samples.columns[0].name} ${number}`, samples.explain(index));
  return number;
}

function selectSample(index, { scrollImage = true } = {}) {
  getElement("number").value = showSample(index);
  if (scrollImage) imageViewer?.zoomTo(imageViewer.scale);
}

/** Show the sample whose number was typed. Filters that hide its row are cleared. */
function onNumberInput() {
  const text = getElement("number").value.trim();
  const index = samples.findIndex(Number(text.replaceAll(",", "")));
  if (index >= 0 && !sampleList.order.includes(index)) {
    setField("filter", "");
    setField("only", "");
    sampleList.filterAndSort();
  }
  showSample(index);
  imageViewer?.zoomTo(imageViewer.scale);
  if (text && index < 0) {
    setExplanationPane(`There is no ${sampleNoun} ${text} here`, createParagraph(samples.notFoundMessage));
  }
}

/** Load the table's rows, or the regions of the image that is selected in the menu. */
function loadSamples() {
  const imageIndex = getElement("image").value;
  const image = report.images?.[imageIndex];
  samples = image ? createRegionSamples(image) : createRowSamples(report.table);
  sampleList = new SampleList(samples, selectSample);
  getElement("filter").placeholder = `Filter: words, or ${samples.filterExample}`;
  if (!image) return;
  imageViewer = new ImageViewer(image, (regionNumber) => {
    selectSample(regionNumber - 1, { scrollImage: false });
    if (!regionNumber) setExplanationPane("No data", createParagraph("The image has no data here."));
  });
  const createLegendEntry = ({ class: className, by_image: byImage }) =>
    createElement("li", {}, createClassLink(className), " ", createMutedText(formatPercent(byImage[imageIndex].share)));
  const title = createElement("li", {}, `${image.name}, ${image.width}×${image.height} px`);
  setChildren(getElement("legend"), title, report.regionStatistics.classes.map(createLegendEntry));
}

function onImageChange() {
  loadSamples();
  selectSample(-1);
}

function openImage(imageIndex) {
  setField("image", imageIndex);
  onImageChange();
  navigateTo(getElement("samples"));
}

function initImageControls() {
  const imageMenu = getElement("image");
  setChildren(imageMenu, report.images.map(({ name }, index) => createOption(index, name)));
  bindField("image", onImageChange, "0");
  imageMenu.value ||= "0";
  imageMenu.parentElement.hidden = report.images.length < 2;
  const zoomIn = () => imageViewer.zoomTo(imageViewer.scale * ZOOM_STEP);
  const zoomOut = () => imageViewer.zoomTo(imageViewer.scale / ZOOM_STEP);
  const zoomToFit = () => imageViewer.zoomToFit();
  getElement("zoom-in").onclick = zoomIn;
  getElement("zoom-out").onclick = zoomOut;
  getElement("zoom-fit").onclick = zoomToFit;
  getElement("zoom-actual").onclick = () => imageViewer.zoomTo(1);
  bindKeys(getElement("view"), {
    "+": zoomIn,
    "=": zoomIn,
    "-": zoomOut,
    0: zoomToFit,
    n: () => sampleList.moveSelection(1),
    p: () => sampleList.moveSelection(-1),
  });
  addEventListener("resize", () => imageViewer.isFitted && zoomToFit());
}

function initSamples() {
  if (report.images) initImageControls();
  loadSamples();
  const numberField = getElement("number");
  numberField.value = loadState("number");
  numberField.oninput = onNumberInput;
  selectSample(numberField.value ? samples.findIndex(+numberField.value) : -1);
  document.addEventListener("keydown", ({ key, target }) => {
    if (key === "Escape" && target.type !== "search") selectSample(-1, { scrollImage: false });
  });
}
