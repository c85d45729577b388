// Renders one page of rows at a time, or all rows for printing. The URL fragment stores the view.
const DATA = JSON.parse(getElement("data").textContent);
const ROWS = DATA.rows;
const STATE_LABELS = new Map(DATA.states.map(([state, [label]]) => [state, label]));
const STATES_BY_URGENCY = [...STATE_LABELS.keys()];
const PAGE_SIZE = 50;
const DEFAULT_VIEW = { state: "all", query: "", order: "doubt" };

const compareText = new Intl.Collator(undefined, { numeric: true }).compare;
const getUrgencyRank = (row) => STATES_BY_URGENCY.indexOf(row.state);
const COMPARATORS = {
  doubt: (a, b) => getUrgencyRank(a) - getUrgencyRank(b) || a.confidence - b.confidence,
  path: (a, b) => compareText(a.path, b.path),
  prompt: (a, b) => compareText(a.prompt, b.prompt),
  change: (a, b) => (b.worst_error_ms ?? -1) - (a.worst_error_ms ?? -1),
};

const printSignals = { dialog: false, mediaQuery: false };
let isPrinting = false;
let wasKeyOpen = false;

/** Return the function that formats a row's offsets. Those of a clip are times in a long file. */
function getOffsetFormatter(row) {
  return row.is_clip ? (offsetMs) => formatClockTime(offsetMs / 1000) : formatMilliseconds;
}

function formatSeconds(seconds) {
  return `${seconds.toFixed(1)} s`;
}

function drawMotion(parent, row, caption, motion, className) {
  const svg = appendChart(
    parent,
    caption,
    row.times,
    row.is_clip ? formatClockTime : formatSeconds,
  );
  const { width, height } = CHART;
  appendElement(svg, "image", {
    href: row.spectrogram,
    width,
    height,
    preserveAspectRatio: "none",
  });
  appendElement(svg, "path", { d: makeSeriesPath(motion), class: className });
}

/** Draw the change of the offset since the first frame, and mark each break. */
function drawVariation(parent, { duration_s, range_ms, series, break_times_s }, className) {
  const extent = formatMilliseconds(range_ms[1] - range_ms[0]);
  const caption = `The offset varies by ${extent}`;
  const svg = appendChart(parent, caption, [0, duration_s], formatSeconds);
  for (const time of break_times_s) {
    const d = `M${(CHART.width * time) / duration_s},0V${CHART.height}`;
    appendElement(svg, "path", { d, class: "break" });
  }
  appendElement(svg, "path", { d: makeSeriesPath(series), class: `variation ${className}` });
}

function getMarkers(row) {
  const decidedMs = row.decision ? (row.resolved_ms ?? null) : null;
  return [
    { offset_ms: decidedMs, kind: "own", label: "decided" },
    { offset_ms: row.offset_ms, kind: "estimate", label: "estimate" },
    { offset_ms: row.stored_ms, kind: "stored", label: "stored" },
    ...row.rivals.map((offset_ms) => ({ offset_ms, kind: "rival", label: "rival" })),
  ].filter((marker) => marker.offset_ms !== null);
}

function formatDetails(row) {
  const formatOffset = getOffsetFormatter(row);
  const sentences = [];
  if (row.stored_ms !== null) sentences.push(`Stored: ${formatOffset(row.stored_ms)}.`);
  if (row.offset_ms !== null) {
    const confidence = formatPercent(row.confidence);
    sentences.push(`Estimate: ${formatOffset(row.offset_ms)}, with ${confidence} confidence.`);
  }
  if (row.decision && row.resolved_ms !== undefined) {
    sentences.push(`Decided: ${formatOffset(row.resolved_ms)}.`);
  }
  if (row.sound) sentences.push(`Judged against ${row.sound}.`);
  return sentences.join(" ");
}

/** The last picture of the motion is at the resolved time map, which a data set is written with. */
function renderFigures(figures, row) {
  const className = row.decision ? "own" : "estimate";
  if (row.curve) drawCurve(figures, row.curve, getMarkers(row), getOffsetFormatter(row));
  if (row.variation) drawVariation(figures, row.variation, className);
  if (!row.spectrogram) return;
  const isChanged =
    row.resolved_ms !== undefined && (row.variation || row.resolved_ms !== row.stored_ms);
  if (row.stored_ms !== null) {
    const caption = `${isChanged ? "Before: tongue" : "Tongue"} motion at the stored offset`;
    drawMotion(figures, row, caption, row.before, "stored");
  }
  if (isChanged) {
    const caption = `After: tongue motion ${row.decision ? "as decided" : "at the estimate"}`;
    drawMotion(figures, row, caption, row.after, className);
  }
}

function renderRow(row) {
  const article = appendElement(getElement("rows"), "article");
  const heading = appendElement(article, "h2");
  appendElement(heading, "span", { class: `badge ${row.state}` }, STATE_LABELS.get(row.state));
  appendElement(heading, "span", {}, row.path);
  if (row.prompt) appendElement(article, "p", { class: "soft" }, row.prompt);
  const verdict = appendElement(article, "p");
  appendElement(verdict, "b", {}, row.headline);
  verdict.append(` ${row.reason}`);
  if (row.conflict) appendElement(article, "p", { class: "conflict" }, row.conflict);
  appendElement(article, "p", { class: "soft" }, formatDetails(row));
  renderFigures(appendElement(article, "div", { class: "figures" }), row);
}

/** Describe the filter and the search of `view`, whose controls a printout does not show. */
function describeFilter({ state, query }, rowCount) {
  const conditions = [];
  if (state !== "all") conditions.push(`marked \u201c${STATE_LABELS.get(state)}\u201d`);
  if (query.trim()) conditions.push(`matching \u201c${query.trim()}\u201d`);
  if (conditions.length === 0) return "";
  return `Showing only the recordings ${conditions.join(" and ")}: ${rowCount} of ${ROWS.length}.`;
}

function getView() {
  const parameters = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const page = Math.max(0, parseInt(parameters.page) || 0);
  return { ...DEFAULT_VIEW, ...parameters, page };
}

function selectRows(state) {
  return ROWS.filter((row) => state === "all" || row.state === state);
}

function renderPage() {
  const view = getView();
  const rows = selectRows(view.state)
    .filter(makeRowPredicate(view.query))
    .sort(COMPARATORS[view.order]);
  const startIndex = view.page * PAGE_SIZE;
  const visibleRows = isPrinting ? rows : rows.slice(startIndex, startIndex + PAGE_SIZE);
  getElement("rows").replaceChildren();
  visibleRows.forEach(renderRow);
  getElement("filter-description").textContent = describeFilter(view, rows.length);
  getElement("position").textContent = rows.length
    ? `${startIndex + 1} to ${startIndex + visibleRows.length} of ${rows.length}`
    : "No recordings";
  getElement("previous").disabled = startIndex === 0;
  getElement("next").disabled = startIndex + PAGE_SIZE >= rows.length;
  if (getElement("search").value !== view.query) getElement("search").value = view.query;
  getElement("order").value = view.order;
  for (const button of getElement("states").children) {
    button.setAttribute("aria-pressed", button.value === view.state);
  }
}

function updateView(changes) {
  const previousView = getView();
  const fragment = `#${new URLSearchParams({ ...previousView, page: 0, ...changes })}`;
  const isTyping = changes.query && previousView.query; // one history entry for each search
  if (isTyping) history.replaceState(null, "", fragment);
  else history.pushState(null, "", fragment);
  renderPage();
  window.scrollTo(0, 0);
}

/** Combine both signals, because the print media query toggles several times during one job. */
function setPrintSignal(name, isActive) {
  printSignals[name] = isActive;
  const shouldPrint = printSignals.dialog || printSignals.mediaQuery;
  if (shouldPrint === isPrinting) return;
  if (shouldPrint) wasKeyOpen = getElement("key").open;
  isPrinting = shouldPrint;
  getElement("key").open = isPrinting || wasKeyOpen;
  renderPage();
}

for (const [state, label] of [["all", "all"], ...STATE_LABELS]) {
  const rowCount = selectRows(state).length;
  if (!rowCount) continue;
  const button = appendElement(
    getElement("states"),
    "button",
    { value: state },
    `${label} (${rowCount})`,
  );
  button.onclick = () => updateView({ state });
}
getElement("search").oninput = (event) => updateView({ query: event.target.value });
getElement("order").onchange = (event) => updateView({ order: event.target.value });
getElement("previous").onclick = () => updateView({ page: getView().page - 1 });
getElement("next").onclick = () => updateView({ page: getView().page + 1 });
window.onpopstate = renderPage;
window.onbeforeprint = () => setPrintSignal("dialog", true);
window.onafterprint = () => setPrintSignal("dialog", false);
matchMedia("print").onchange = (event) => setPrintSignal("mediaQuery", event.matches);
renderPage();
