// The zoomable image with its label overlay.

const ZOOM_STEP = 1.5;
const MAX_SCALE = 32;
const MIN_DRAG_DISTANCE = 4; // In screen pixels. A shorter movement is a click.
const RING_RADIUS = 16; // In screen pixels. A selected region that is smaller gets a ring.
const VIEWPORT_BORDER = 3; // In screen pixels, for both sides together.

/** Decode base-64 `text` into a little-endian typed array. */
function decodeArray(text, ArrayType = Uint32Array) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length).map((_, index) => characters.charCodeAt(index));
  return new ArrayType(bytes.buffer);
}

/**
 * Shows `image` under its labels, and calls `onClick` with the number of a clicked region.
 * Regions are run-length encoded: each run has the flat index of its first pixel, and a region number.
 */
class ImageViewer {
  constructor(image, onClick) {
    const { width, height } = image;
    Object.assign(this, { width, height, viewport: getElement("view"), selectionBox: null, scale: 1 });
    this.runStarts = decodeArray(image.runStarts);
    this.runRegions = decodeArray(image.runRegions);
    const background = createElement("img", { src: image.imageUrl, alt: "" });
    const overlay = createElement("img", { id: "overlay", src: image.overlayUrl, alt: "" });
    this.outline = createSvgElement("svg", { id: "outline", viewBox: `0 0 ${width} ${height}` });
    this.layers = createElement("div", { id: "layers" }, background, overlay, this.outline);
    this.layers.style.setProperty("--ratio", width / height);
    setChildren(this.viewport, this.layers);
    const updateOpacity = () => (overlay.style.opacity = getElement("opacity").value / 100);
    bindField("opacity", updateOpacity, "40");
    updateOpacity();
    this.bindPointerEvents(onClick);
    this.zoomToFit();
  }

  /** Dragging with a mouse pans the image. For touch input, the browser scrolls the viewport. */
  bindPointerEvents(onClick) {
    const { layers, viewport } = this;
    let dragStart = null;
    let isClick = false; // It stays false if the press began outside the image.
    layers.onpointerdown = (event) => {
      isClick = true;
      if (event.button || event.pointerType === "touch") return;
      dragStart = { x: event.clientX, y: event.clientY, left: viewport.scrollLeft, top: viewport.scrollTop };
      layers.setPointerCapture(event.pointerId);
    };
    layers.onpointermove = ({ clientX: x, clientY: y }) => {
      if (!dragStart) return;
      if (Math.hypot(x - dragStart.x, y - dragStart.y) > MIN_DRAG_DISTANCE) isClick = false;
      if (!isClick) viewport.scrollTo(dragStart.left + dragStart.x - x, dragStart.top + dragStart.y - y);
    };
    layers.onlostpointercapture = () => (dragStart = null);
    // Unlike a click event, a pointer event has fractional coordinates.
    layers.onpointerup = ({ button, clientX, clientY }) => {
      if (!button && isClick) onClick(this.findRegion(...this.toImagePoint(clientX, clientY)));
      isClick = false;
    };
    layers.onwheel = (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      const factor = ZOOM_STEP ** clamp(-event.deltaY / 50, -1, 1);
      const clientPoint = [event.clientX, event.clientY];
      this.zoomTo(this.scale * factor, this.toImagePoint(...clientPoint), clientPoint);
    };
  }

  /** Convert window coordinates to image coordinates. */
  toImagePoint(clientX, clientY) {
    const { left, top } = this.layers.getBoundingClientRect();
    return [(clientX - left) / this.scale, (clientY - top) / this.scale];
  }

  /** The centre of the viewport, in window coordinates. */
  get viewportCentre() {
    const { left, top } = this.viewport.getBoundingClientRect();
    return [left + this.viewport.clientWidth / 2, top + this.viewport.clientHeight / 2];
  }

  /** Return the number of the region at an image point, or 0 where there is no data. */
  findRegion(x, y) {
    const pixelIndex = clamp(Math.floor(y), 0, this.height - 1) * this.width + clamp(Math.floor(x), 0, this.width - 1);
    let [low, high] = [0, this.runStarts.length];
    while (high - low > 1) {
      const middle = (low + high) >>> 1;
      if (this.runStarts[middle] <= pixelIndex) low = middle;
      else high = middle;
    }
    return this.runRegions[low];
  }

  /** Return a map from each row of a region to the x coordinates at which its runs start and end. */
  getRunBoundsByRow(regionNumber) {
    const { runStarts, width, height } = this;
    const boundsByRow = new Map();
    this.runRegions.forEach((runRegion, run) => {
      if (runRegion !== regionNumber) return;
      const y = Math.floor(runStarts[run] / width);
      if (!boundsByRow.has(y)) boundsByRow.set(y, []);
      boundsByRow.get(y).push(runStarts[run] - y * width, (runStarts[run + 1] ?? width * height) - y * width);
    });
    return boundsByRow;
  }

  /** Outline a region, or nothing if `regionNumber` is falsy. The image's pixels are not changed. */
  selectRegion(regionNumber) {
    const boundsByRow = regionNumber ? this.getRunBoundsByRow(regionNumber) : new Map();
    const box = { left: Infinity, top: Infinity, right: 0, bottom: 0 };
    let pathData = "";
    const addEdgeAbove = (y) => {
      // The edge runs where exactly one of the rows y − 1 and y is inside the region.
      const bounds = [...(boundsByRow.get(y - 1) ?? []), ...(boundsByRow.get(y) ?? [])].sort((a, b) => a - b);
      for (let index = 0; index < bounds.length; index += 2) {
        if (bounds[index] < bounds[index + 1]) pathData += `M${bounds[index]} ${y}H${bounds[index + 1]}`;
      }
    };
    for (const [y, bounds] of boundsByRow) {
      addEdgeAbove(y);
      if (!boundsByRow.has(y + 1)) addEdgeAbove(y + 1);
      for (const x of bounds) pathData += `M${x} ${y}v1`;
      Object.assign(box, { left: Math.min(box.left, bounds[0]), right: Math.max(box.right, bounds.at(-1)) });
      Object.assign(box, { top: Math.min(box.top, y), bottom: y + 1 });
    }
    this.selectionBox = boundsByRow.size ? box : null;
    const centre = this.selectionCentre;
    const createStrokeWithHalo = (tag, geometry) =>
      ["halo", "stroke"].map((className) => createSvgElement(tag, { class: className, ...geometry }));
    setChildren(
      this.outline,
      centre && createStrokeWithHalo("path", { d: pathData }),
      centre && createStrokeWithHalo("circle", { cx: centre[0], cy: centre[1] }),
    );
    this.updateRing();
  }

  /** The centre of the selected region's bounding box in image coordinates, or null. */
  get selectionCentre() {
    const box = this.selectionBox;
    return box && [(box.left + box.right) / 2, (box.top + box.bottom) / 2];
  }

  updateRing() {
    const { selectionBox: box, scale } = this;
    const needsRing = box && Math.max(box.right - box.left, box.bottom - box.top) * scale < RING_RADIUS;
    for (const ring of queryAll("circle", this.outline)) ring.setAttribute("r", needsRing ? RING_RADIUS / scale : 0);
  }

  /** The scale at which the whole image fits the viewport. */
  get fitScale() {
    const getInnerSize = (size) => Math.max(1, size - VIEWPORT_BORDER);
    const { offsetWidth, offsetHeight } = this.viewport;
    return Math.min(getInnerSize(offsetWidth) / this.width, getInnerSize(offsetHeight) / this.height);
  }

  /**
   * Set the scale, and scroll `imagePoint` to `clientPoint`. By default, the selection is scrolled to
   * the centre of the viewport.
   */
  zoomTo(scale, imagePoint = this.selectionCentre ?? this.toImagePoint(...this.viewportCentre), clientPoint = null) {
    this.scale = clamp(scale, Math.min(this.fitScale, 1), Math.max(MAX_SCALE, this.fitScale));
    this.isFitted = this.scale === this.fitScale;
    this.layers.style.width = `${this.width * this.scale}px`;
    this.layers.classList.toggle("magnified", this.scale >= 2);
    const [currentX, currentY] = this.toImagePoint(...(clientPoint ?? this.viewportCentre));
    this.viewport.scrollBy((imagePoint[0] - currentX) * this.scale, (imagePoint[1] - currentY) * this.scale);
    this.updateRing();
  }

  zoomToFit() {
    this.zoomTo(this.fitScale);
  }
}
