"use strict";
const PAGE = 60;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const colours = new Map(data.classes.map(([label, colour]) => [label, colour]));
const called = (label) => label || "no class";

data.sources.forEach((source, index) => {
  const chances = Object.values(source.chances).filter((chance) => chance !== null);
  source.index = index;
  source.confidence = chances.length ? Math.max(...chances) : null;
  source.flux = source.total_flux === null ? null : 1000 * source.total_flux;
  source.rank = -[...colours.keys()].indexOf(source.label);
});

// A browser may refuse storage to a local file. The labels then last until the page closes.
function stored(action) {
  try { return action(window.localStorage); } catch { return null; }
}
const checked = new Map(JSON.parse(stored((storage) => storage.getItem(data.key)) ?? "[]"));
const labelOf = (source) => checked.get(source.index) ?? source.label;

function html(parent, tag, text = "", style = {}) {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  Object.assign(element.style, style);
  return element;
}

function svg(parent, tag, attributes, text = "") {
  const element = parent.appendChild(document.createElementNS(byId("overview").namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

function bar(parent, share, label) {
  html(parent, "div", "", { width: `${100 * share}%`, background: colours.get(label) }).className = "bar";
}

function drawCutout(canvas, drawing) {
  const side = drawing?.side ?? 100, middle = side / 2, margin = side / 20;
  const words = { fill: "white", "font-size": side / 15 };
  canvas.setAttribute("viewBox", `0 0 ${side} ${side}`);
  if (!drawing) return svg(canvas, "text", { ...words, x: 25, y: 50 }, "image not found");
  svg(canvas, "image", { href: drawing.image, width: side, height: side });
  const overlay = svg(canvas, "g", { class: "overlay", stroke: "white", fill: "none" });
  svg(overlay, "path", { class: "mask", d: drawing.outline, opacity: 0.6 });
  if (drawing.axis !== null) {
    svg(overlay, "path", {
      class: "axis", d: `M${margin} ${middle}H${side - margin}`, stroke: "#7fdbff", opacity: 0.6,
      "stroke-dasharray": "3 5", transform: `rotate(${drawing.axis} ${middle} ${middle})`,
    });
  }
  const [rx, ry, turn] = drawing.beam, [length, text] = drawing.bar;
  const transform = `translate(${margin + rx} ${side - margin - rx}) rotate(${turn})`;
  svg(overlay, "ellipse", { class: "beam", rx, ry, transform, fill: "#fff6" });
  const end = side - margin;
  svg(overlay, "path", { class: "scale", d: `M${end} ${end}h${-length}`, "stroke-width": 2 });
  svg(overlay, "text", { ...words, x: end, y: end - side / 40, stroke: "none", "text-anchor": "end" }, text);
}

function card(source) {
  const element = byId("card").content.firstElementChild.cloneNode(true);
  const part = (selector) => element.querySelector(selector);
  const [choice, tick] = [part("select"), part("input")];
  element.id = `source-${source.index}`;
  part("svg").setAttribute("aria-label", source.name);
  drawCutout(part("svg"), source.drawing);
  part(".name").textContent = source.name;
  part(".name").title = source.file;
  part(".facts").textContent = [
    source.flux !== null && `${Number(source.flux.toPrecision(3))} mJy`,
    source.size !== null && `${source.size.toFixed(0)}″`,
    typeof source.novelty === "number" && `novelty ${source.novelty.toFixed(2)}`,
  ].filter(Boolean).join(" · ");
  part(".flags").textContent = source.flags.join(" ");
  for (const label of colours.keys()) {
    choice.add(new Option(called(label), label));
    if (typeof source.chances[label] !== "number") continue;
    html(part(".chances"), "span", label);
    bar(part(".chances"), source.chances[label], label);
    html(part(".chances"), "span", `${Math.round(100 * source.chances[label])}%`, { textAlign: "right" });
  }
  const show = () => {
    choice.value = labelOf(source);
    tick.checked = checked.has(source.index);
    element.style.borderColor = colours.get(labelOf(source));
  };
  const record = (keep) => {
    if (keep) checked.set(source.index, choice.value); else checked.delete(source.index);
    stored((storage) => storage.setItem(data.key, JSON.stringify([...checked])));
    show();
    showDownload();
  };
  choice.onchange = () => record(true);
  tick.onchange = () => record(tick.checked);
  show();
  return element;
}

function matching() {
  const within = (value, least, most) =>
    (!least.value || (value ?? -Infinity) >= least.valueAsNumber) &&
    (!most?.value || (value ?? Infinity) <= most.valueAsNumber);
  const key = byId("sort").value, sign = byId("ascending").checked ? 1 : -1;
  const missing = (source) => typeof source[key] !== "number";
  return data.sources
    .filter((source) =>
      ["*", labelOf(source)].includes(byId("class").value) &&
      within(source.confidence, byId("least-confidence"), byId("most-confidence")) &&
      within(source.novelty, byId("least-novelty")) &&
      within(source.flux, byId("least-flux")))
    .sort((a, b) => missing(a) - missing(b) || sign * (a[key] - b[key]) || 0);
}

let listed = [];
function showMore(count = PAGE) {
  const gallery = byId("gallery"), start = gallery.children.length;
  gallery.append(...listed.slice(start, start + count).map(card));
  byId("more").hidden = gallery.children.length >= listed.length;
}

function showGallery() {
  listed = matching();
  byId("gallery").replaceChildren();
  byId("gallery").className = byId("overlays").checked ? "" : "plain";
  byId("shown").textContent = `${listed.length} match`;
  showMore();
}

function jumpTo(index) {
  if (!listed.includes(data.sources[index])) {
    byId("controls").reset();
    showGallery();
  }
  showMore(Math.max(0, listed.indexOf(data.sources[index]) + 1 - byId("gallery").children.length));
  location.hash = `source-${index}`;
}

function showField() {
  const field = data.fields[byId("which-field").value], canvas = byId("overview");
  const { width, height } = field, scale = Math.max(width, height) / 200;
  const inGallery = new Map(data.sources.map((source) => [source.source_id, source.index]));
  canvas.replaceChildren();
  canvas.setAttribute("viewBox", `0 0 ${width} ${height}`);
  svg(canvas, "image", { href: field.image, width, height });
  for (const [x, y, label, id] of field.marks) {
    const r = scale * (label && label !== "Compact" ? 2.4 : 1.1);
    const ring = svg(canvas, "circle", { cx: x + 0.5, cy: height - y - 0.5, r, stroke: colours.get(label) });
    svg(ring, "title", {}, called(label));
    if (!inGallery.has(id)) continue;
    ring.classList.add("listed");
    ring.onclick = () => jumpTo(inGallery.get(id));
  }
  byId("field-note").textContent =
    `${field.marks.length} of its ${field.count} sources are ringed. Click one that is in the gallery to see it.`;
}

function showDownload() {
  byId("download").textContent = `Download labels (${checked.size})`;
  byId("download").disabled = !checked.size;
}

function download() {
  // The mark keeps a spreadsheet from running text as a formula.
  const cell = (value) => typeof value === "string"
    ? `"${value.replace(/^[=@+\-\t\r]/, "'$&").replaceAll('"', '""')}"` : value ?? "";
  const lines = [["source_id", "name", "file", "ra", "dec", "label", `${data.origin}_label`].join()];
  for (const [index, label] of checked) {
    const source = data.sources[index];
    lines.push([source.source_id, source.name, source.file, source.ra, source.dec, label, source.label].map(cell).join());
  }
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([lines.join("\n") + "\n"], { type: "text/csv" }));
  link.download = "labels.csv";
  link.click();
}

const most = Math.max(1, ...data.classes.map(([, , count]) => count));
for (const [label, colour, count] of data.classes) {
  const row = html(byId("counts"), "tr");
  html(row, "td", called(label), { color: colour });
  html(row, "td", count.toLocaleString("en"));
  bar(html(row, "td"), count / most, label);
  byId("class").add(new Option(called(label), label));
}
data.fields.forEach((field, index) => byId("which-field").add(new Option(field.name, index)));
byId("which-field").onchange = showField;
byId("controls").oninput = showGallery;
byId("controls").onsubmit = (event) => event.preventDefault();
byId("more").onclick = () => showMore();
byId("download").onclick = download;
if (data.fields.length) showField();
showGallery();
showDownload();
