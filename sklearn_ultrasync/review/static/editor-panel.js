"use strict";
// The controls that show an Editor: candidates, the offset field, the score curve and the tools.

const CANDIDATE_LABELS = {
  estimate: "Best guess",
  stored: "As stored",
  rival: "Rival",
  own: "Your own",
};
const DRIFT_LABELS = { stated: ", as stated", estimate: ", best guess", own: "", standard: "" };
const CURVE_LABELS_HEIGHT_PX = 52;
const MIN_CURVE_HEIGHT_PX = 24;
const MAX_CURVE_HEIGHT_PX = 150;

/** Return "1 break" or "2 breaks". */
function formatCount(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Describe a segment's shift relative to the stored offset, or else the start of a clip. */
function describeOffset(recording, offsetMs) {
  const { recorder, storedMs } = recording;
  if (recorder) {
    const start = offsetMs / 1000;
    const suffix = recorder.files.length > 1 ? ` of ${recording.findRecorderFile(start).name}` : "";
    return `at ${recording.formatAudioTime(start)}${suffix}`;
  }
  if (storedMs === null) return `at ${formatMilliseconds(offsetMs)}`;
  const changeMs = offsetMs - storedMs;
  return Math.abs(changeMs) < 0.5 ? "as stored" : describeShift(changeMs);
}

function describeCandidate(recording, { kind, timeMap }) {
  if (kind === "stored") return "change nothing";
  const changes = [];
  if (timeMap.breaks.length) changes.push(formatCount(timeMap.breaks.length, "break"));
  if (timeMap.drift) changes.push("another rate");
  const offset = describeOffset(recording, timeMap.offsetMs);
  if (changes.length) return `${changes.join(", ")}; starts ${offset}`;
  if (offset === "as stored") return offset;
  return `${recording.storedMs === null ? "picture starts" : "move the picture"} ${offset}`;
}

/** Return the seconds of "12:03.45" or "723.45", or NaN. A decimal comma is accepted. */
function parseClockTime(text) {
  const [, minutes = 0, seconds] = /^(?:(\d+):)?(\d+(?:[.,]\d*)?)$/.exec(text.trim()) ?? [];
  return seconds ? 60 * minutes + Number(seconds.replace(",", ".")) : NaN;
}

/** Apply the text of the offset field: a segment's offset in ms, or the start time of a clip. */
function submitOffsetField(editor) {
  const { recording } = editor;
  const text = getElement("offset").value;
  if (recording.recorder) {
    const time = parseClockTime(text);
    if (Number.isNaN(time)) throw new Error(`"${text}" is not a time. Type one like 12:03.45.`);
    editor.moveClip((start) => recording.findRecorderFile(start).start_s + time);
  } else {
    const offsetMs = Number(text.replace(",", ".").replace("\u2212", "-").trim() || NaN);
    if (!Number.isFinite(offsetMs)) throw new Error(`"${text}" is not a number of milliseconds.`);
    editor.setSegmentOffset(offsetMs);
  }
}

/** Render the controls for `editor`, or empty and disable them if it is null. */
function renderEditorPanel(editor) {
  const isBusy = !editor || editor.isSearching;
  for (const control of document.querySelectorAll("[data-edits]")) control.disabled = isBusy;
  getElement("edit-status").textContent = editor?.isSearching
    ? "Searching\u2026"
    : (editor?.statusMessage ?? "");
  if (!editor) {
    getElement("candidates").replaceChildren();
    getElement("curve").replaceChildren();
    return;
  }
  renderCandidates(editor);
  renderOffsetField(editor);
  renderSegmentTools(editor);
  renderDriftOptions(editor);
  renderScoreCurve(editor);
}

function renderCandidates(editor) {
  const container = getElement("candidates");
  const focusedIndex = [...container.children].indexOf(document.activeElement);
  container.replaceChildren();
  for (const [index, candidate] of editor.candidates.entries()) {
    const description = describeCandidate(editor.recording, candidate);
    const button = appendElement(container, "button", {
      class: candidate.kind,
      title: description,
      "aria-pressed": candidate === editor.candidate,
    });
    appendElement(button, "kbd", {}, index + 1);
    appendElement(button, "b", {}, CANDIDATE_LABELS[candidate.kind]);
    appendElement(button, "span", {}, description);
    button.onclick = () => editor.selectCandidate(index);
    if (index === focusedIndex) button.focus();
  }
  getElement("recording").style.setProperty("--selected", getCssColour(editor.candidate.kind));
}

function renderOffsetField({ recording, timeMap, segmentIndex }) {
  const field = getElement("offset");
  const isClip = Boolean(recording.recorder);
  field.ariaLabel = isClip ? "Start in the recorder's sound" : "Offset in milliseconds";
  field.value = isClip
    ? recording.formatAudioTime(timeMap.offsetMs / 1000)
    : Number((1000 * timeMap.segments[segmentIndex].shift).toFixed(1));
  getElement("offset-unit").hidden = isClip;
}

function renderSegmentTools({ timeMap, segmentIndex }) {
  const segmentCount = timeMap.segments.length;
  getElement("segment-name").textContent = `Stretch ${segmentIndex + 1} of ${segmentCount}`;
  for (const id of ["previous-segment", "next-segment", "move-break", "remove-break"]) {
    getElement(id).disabled ||= segmentCount === 1;
  }
}

function renderDriftOptions({ recording, timeMap }) {
  const proposals = [...recording.proposedDrifts];
  if (!proposals.some(({ drift }) => drift === timeMap.drift)) {
    proposals.unshift({ kind: "own", drift: timeMap.drift });
  }
  const select = getElement("drift");
  select.replaceChildren();
  for (const { kind, drift } of proposals) {
    const fps = Number((recording.fps / (1 + drift)).toFixed(2));
    const label = `${fps} fps${DRIFT_LABELS[kind]}`;
    appendElement(select, "option", { value: drift }, label).selected = drift === timeMap.drift;
  }
}

/** The curve is that of constant offsets. The playing candidate is marked at its selected segment. */
function renderScoreCurve(editor) {
  const { recording } = editor;
  const container = getElement("curve");
  container.replaceChildren();
  if (!recording.scoreCurve) return;
  CHART.height = clamp(
    container.clientHeight - CURVE_LABELS_HEIGHT_PX,
    MIN_CURVE_HEIGHT_PX,
    MAX_CURVE_HEIGHT_PX,
  );
  const markers = editor.candidates.map((candidate, index) => {
    const segmentIndex = candidate === editor.candidate ? editor.segmentIndex : 0;
    const offsetMs = 1000 * candidate.timeMap.segments[segmentIndex].shift;
    return { kind: candidate.kind, offset_ms: offsetMs, label: `${index + 1}` };
  });
  const [minLagMs, maxLagMs] = recording.scoreCurve.lags;
  const isInRange = ({ offset_ms }) => offset_ms >= minLagMs && offset_ms <= maxLagMs;
  const svg = recording.recorder
    ? drawCurve(container, recording.scoreCurve, markers.filter(isInRange), (offsetMs) =>
        recording.formatAudioTime(offsetMs / 1000),
      )
    : drawCurve(container, recording.scoreCurve, markers, formatMilliseconds);
  svg.onclick = ({ clientX, clientY }) => {
    const { x } = new DOMPoint(clientX, clientY).matrixTransform(svg.getScreenCTM().inverse());
    const fraction = clamp(x / CHART.width, 0, 1);
    editor.setSegmentOffset(Math.round(minLagMs + (maxLagMs - minLagMs) * fraction));
  };
}
