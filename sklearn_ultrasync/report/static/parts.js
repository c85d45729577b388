"use strict";
// Shared by the report page and the review page. User text is inserted only as textContent.

/** The size of a chart's plot area, and the margins above and below it, in SVG units. */
const CHART = { width: 400, height: 100, above: 14, below: 15 };

const getElement = (id) => document.getElementById(id);
const formatMilliseconds = (value) => (value === null ? "none" : `${Math.round(value)} ms`);
const formatPercent = (fraction) => `${Math.floor(100 * fraction + 1e-9)}%`;
const decodeBase64 = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));

/** Format a time in a recorder's audio as "12:03.45", as alignment.format_clock_time does. */
function formatClockTime(seconds, decimalCount = 2) {
  const magnitude = Number(Math.abs(seconds).toFixed(decimalCount));
  const remainder = (magnitude % 60).toFixed(decimalCount);
  const width = decimalCount ? 3 + decimalCount : 2;
  const sign = seconds < 0 && magnitude > 0 ? "-" : "";
  return `${sign}${Math.floor(magnitude / 60)}:${remainder.padStart(width, "0")}`;
}

/** Append an HTML or SVG element to `parent`, and return it. */
function appendElement(parent, tag, attributes = {}, text = "") {
  const isSvg = tag === "svg" || parent instanceof SVGElement;
  const element = isSvg
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

/** Return `text` in lower case and without diacritics. */
const foldText = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

/** Return a predicate for rows whose path or prompt contains every word of `query`. */
function makeRowPredicate(query) {
  const words = foldText(query).split(/\s+/).filter(Boolean);
  return (row) => words.every((word) => foldText(`${row.path} ${row.prompt}`).includes(word));
}

/** Return the y coordinate of a value from 0 to 1. */
const getChartY = (fraction) => 2 + (CHART.height - 4) * (1 - fraction);

/** Return the SVG path of a series that `_encode_series` in _html.py has encoded. */
function makeSeriesPath(encodedSeries) {
  const nanCode = 255;
  const codes = Array.from(decodeBase64(encodedSeries));
  const commands = codes.map((code, index) => {
    if (code === nanCode) return "";
    const startsSegment = index === 0 || codes[index - 1] === nanCode;
    const x = (CHART.width * index) / (codes.length - 1);
    const y = getChartY(code / (nanCode - 1));
    return `${startsSegment ? "M" : "L"}${x.toFixed(1)},${y.toFixed(1)}`;
  });
  return commands.join("");
}

/** Append a figure with an empty chart for x from `low` to `high`, and return its SVG element. */
function appendChart(parent, caption, [low, high], formatTick) {
  const { width, height, above, below } = CHART;
  const figure = appendElement(parent, "figure");
  appendElement(figure, "figcaption", {}, caption);
  const viewBox = `0 ${-above} ${width} ${above + height + below}`;
  const svg = appendElement(figure, "svg", { viewBox, role: "img", "aria-label": caption });
  const isZeroNearCentre = low < 0 && high > 0 && Math.abs(low + high) < (high - low) / 2;
  const middle = isZeroNearCentre ? 0 : (low + high) / 2;
  for (const [value, anchor] of [
    [low, "start"],
    [middle, "middle"],
    [high, "end"],
  ]) {
    const x = (width * (value - low)) / (high - low);
    appendElement(svg, "text", { x, y: height + 12, "text-anchor": anchor }, formatTick(value));
  }
  appendElement(svg, "rect", { width, height });
  return svg;
}

/** Draw a score curve with markers {offset_ms, kind, label}. Those out of range get an arrow. */
function drawCurve(parent, curve, markers, formatOffset) {
  const { width, height } = CHART;
  const [lowMs, highMs] = curve.lags;
  const halfCharacterWidth = 3.2;
  const lineHeight = 12;
  const svg = appendChart(
    parent,
    "How well sound and tongue match at each offset",
    curve.lags,
    formatOffset,
  );
  appendElement(svg, "path", { d: `M0,${getChartY(curve.zero)}H${width}`, class: "zero" });
  appendElement(svg, "text", { x: 3, y: getChartY(curve.zero) + lineHeight }, "0");
  appendElement(svg, "path", { d: makeSeriesPath(curve.z), class: "curve" });

  const drawnLabels = [];
  for (const { offset_ms, kind, label } of markers) {
    const unclampedX = (width * (offset_ms - lowMs)) / (highMs - lowMs);
    const x = Math.min(Math.max(unclampedX, 1), width - 1);
    let text = label;
    let anchor = "middle";
    if (unclampedX < 0) {
      text = `\u2190 ${label} ${formatOffset(offset_ms)}`;
      anchor = "start";
    } else if (unclampedX > width) {
      text = `${label} ${formatOffset(offset_ms)} \u2192`;
      anchor = "end";
    } else {
      appendElement(svg, "path", { d: `M${x},0V${height}`, class: `mark ${kind}` });
    }
    const extent = halfCharacterWidth * text.length * (anchor === "middle" ? 1 : 2);
    const overlaps = (other) => Math.abs(other.x - x) < other.extent + extent;
    const overlapCount = drawnLabels.filter(overlaps).length;
    if (overlapCount && text === "rival") continue; // the dotted line identifies the marker
    const y = lineHeight * overlapCount - 3;
    appendElement(svg, "text", { x, y, "text-anchor": anchor, class: `mark ${kind}` }, text);
    drawnLabels.push({ x, extent });
  }
  return svg;
}
