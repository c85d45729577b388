"use strict";
// The page's entry point: keyboard shortcuts, event listeners, dialogs, and polling of the server.

const POLL_INTERVAL_MS = 1500;
const EXPORT_POLL_INTERVAL_MS = 300;
const OUTDATED_EXPORT_MESSAGE =
  "Out of date: decisions have changed since the data set was written. Write it again.";
const SEARCH_DEBOUNCE_MS = 250;
const LARGE_ADJUSTMENT_FRAMES = 10;
/** How far each key moves a clip while the recorder's slider has the focus. */
const CLIP_STEP_SECONDS = { arrowleft: -20, arrowright: 20, pageup: -180, pagedown: 180 };

/** The current error message of the last user action and of the last poll. */
const errorMessages = { action: "", poll: "" };
const recordingView = new RecordingView(showActionError);
const recordingList = new RecordingList(recordingView, showActionError);

/**
 * Each action has shortcut `keys` (lower-case KeyboardEvent.key), a `buttonId`, or both. One that
 * `isOnce` ignores the second click of a double click.
 */
const ACTIONS = [
  { keys: ["enter"], buttonId: "accept", isOnce: true, run: () => recordingList.acceptCandidate() },
  {
    keys: ["x"],
    buttonId: "discard",
    isOnce: true,
    run: () => recordingList.submitDecision("discard"),
  },
  { keys: ["delete", "backspace"], run: () => recordingList.submitDecision("") },
  { keys: ["z", "u"], buttonId: "undo", isOnce: true, run: () => recordingList.undo() },
  { keys: ["b"], buttonId: "add-break", isOnce: true, run: () => recordingView.addBreak() },
  { keys: ["m"], buttonId: "move-break", run: moveBreakToPlayhead },
  {
    keys: ["r"],
    buttonId: "remove-break",
    isOnce: true,
    run: () => recordingView.editor?.removeBreak(),
  },
  { keys: ["j"], buttonId: "previous-segment", run: () => recordingView.stepSegment(-1) },
  { keys: ["k"], buttonId: "next-segment", run: () => recordingView.stepSegment(1) },
  { keys: ["g"], buttonId: "fit-segment", run: () => recordingView.editor?.fitSegment() },
  { keys: ["p"], buttonId: "place-clip", run: placeClip },
  { keys: ["l"], run: () => getElement("clip-position").focus() },
  { keys: ["c"], run: openDriftOptions },
  { buttonId: "unreadable", run: listUnreadableRecordings },
  {
    keys: ["arrowdown"],
    buttonId: "skip",
    allowRepeat: true,
    run: () => recordingList.moveSelection(1),
  },
  { keys: ["arrowup"], allowRepeat: true, run: () => recordingList.moveSelection(-1) },
  {
    keys: ["arrowleft"],
    buttonId: "earlier",
    allowRepeat: true,
    run: (event) => adjustOffset(-1, event),
  },
  {
    keys: ["arrowright"],
    buttonId: "later",
    allowRepeat: true,
    run: (event) => adjustOffset(1, event),
  },
  { keys: [" "], buttonId: "play", run: () => recordingView.togglePlayback() },
  { buttonId: "fan", run: () => recordingView.togglePlayback() },
  { keys: ["s"], buttonId: "speed", run: () => recordingView.cycleSpeed() },
  { keys: ["a"], buttonId: "loop", run: () => recordingView.toggleLoopMode() },
  { keys: ["i"], run: startLoopAtPlayhead },
  { keys: ["o"], run: endLoopAtPlayhead },
  { keys: [","], allowRepeat: true, run: () => recordingView.stepFrames(-1) },
  { keys: ["."], allowRepeat: true, run: () => recordingView.stepFrames(1) },
  { keys: ["pageup"], buttonId: "previous-window", run: () => recordingView.stepWindow(-1) },
  { keys: ["pagedown"], buttonId: "next-window", run: () => recordingView.stepWindow(1) },
  { keys: ["f", "/"], run: () => getElement("search").focus() },
  { keys: ["h", "?"], buttonId: "help", run: () => openDialog("help-dialog") },
  { keys: ["w"], buttonId: "export", run: openExportDialog },
  { buttonId: "finished-export", run: openExportDialog },
];

function setErrorMessage(source, message) {
  errorMessages[source] = message;
  const { action, poll } = errorMessages;
  const text = action.includes(poll) ? action : `${action} ${poll}`.trim();
  getElement("error").textContent = text;
  getElement("error").hidden = !text;
}

function showActionError(error) {
  setErrorMessage("action", error?.message ?? "");
}

function adjustOffset(direction, event) {
  const { editor } = recordingView;
  const frameCount = event.shiftKey ? LARGE_ADJUSTMENT_FRAMES : 1;
  editor?.shiftSegment((1000 * direction * frameCount) / editor.recording.fps);
}

function moveBreakToPlayhead() {
  recordingView.editor?.moveBreakToFrame(recordingView.player.getCurrentTime());
}

function placeClip() {
  if (recordingView.recording?.recorder) recordingView.editor.placeClip();
}

function openDriftOptions() {
  const select = getElement("drift");
  if (select.disabled) return;
  select.focus();
  select.showPicker?.();
}

function listUnreadableRecordings() {
  getElement("filter").value = "unreadable";
  recordingList.applyFilter();
}

function startLoopAtPlayhead() {
  const { player } = recordingView;
  recordingView.selectRange(player.getCurrentTime(), player.loop.end);
}

function endLoopAtPlayhead() {
  const { player } = recordingView;
  recordingView.selectRange(player.loop.start, player.getCurrentTime());
}

/** Open a modal dialog, and pause playback until it closes. */
function openDialog(id) {
  const { player } = recordingView;
  const wasPaused = player.isPaused;
  if (player.isPlaying) recordingView.togglePlayback();
  getElement(id).onclose = () => {
    if (!wasPaused && player.isPaused) recordingView.togglePlayback();
  };
  getElement(id).showModal();
}

async function openExportDialog() {
  renderExportStatus(null);
  getElement("export-summary").textContent = recordingList.describeExport();
  getElement("output-directory").value ||= recordingList.defaultOutputDirectory;
  openDialog("export-dialog");
  getElement("export-start").focus();
  await recordingList.pendingSaves;
  await updateStatus();
}

async function submitExport(event) {
  event.preventDefault();
  renderExportStatus({ completed_count: 0 });
  await recordingList.pendingSaves;
  await sendRequest("apply", { output_directory: getElement("output-directory").value }).catch(
    showActionError,
  );
}

/** `status` has the fields of the server's _ExportStatus, or is null before the first export. */
function renderExportStatus(status) {
  const isRunning = Boolean(status && !status.message);
  getElement("export-start").disabled = isRunning;
  const progress = getElement("export-progress");
  progress.hidden = !isRunning;
  progress.max = status?.total_count || 1;
  progress.value = status?.completed_count ?? 0;

  let text = "";
  if (isRunning) text = `Writing\u2026 ${status.completed_count} so far.`;
  else if (status?.is_outdated) text = OUTDATED_EXPORT_MESSAGE;
  else if (status?.failed) text = status.message;
  else if (status) text = `${status.message}\nIt is in ${status.output_directory}`;
  updateText(getElement("export-result"), text);
  getElement("export-result").classList.toggle(
    "failed",
    Boolean(status?.failed || status?.is_outdated),
  );
}

async function updateStatus() {
  try {
    const status = await sendRequest("status");
    if (status.version !== recordingList.version) await recordingList.reloadRows();
    renderExportStatus(status.export_status);
    setErrorMessage("poll", status.error);
    updateText(getElement("warning"), status.warning);
  } catch (error) {
    setErrorMessage("poll", error.message);
  }
}

async function pollStatus() {
  await updateStatus();
  const isExporting = getElement("export-dialog").open;
  setTimeout(pollStatus, isExporting ? EXPORT_POLL_INTERVAL_MS : POLL_INTERVAL_MS);
}

/** Return the action for a key press, if it has one. */
function findAction(event, key) {
  // Digits are matched by physical key, because a French layout needs Shift for them.
  const [, keyGroup, digit] = /^(Digit|Numpad)([1-9])$/.exec(event.code) ?? [];
  const isDigit = keyGroup === "Digit" || (keyGroup === "Numpad" && key === digit);
  if (isDigit) return { run: () => recordingView.editor?.selectCandidate(digit - 1) };
  if (event.target.id === "clip-position" && key in CLIP_STEP_SECONDS) {
    const run = () => recordingView.editor?.moveClip((start) => start + CLIP_STEP_SECONDS[key]);
    return { run, allowRepeat: true, keepsFocus: true };
  }
  return ACTIONS.find((action) => action.keys?.includes(key));
}

function handleKeyDown(event) {
  const { target } = event;
  const key = event.key.toLowerCase();
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  const isUndo = key === "z" && !event.altKey;
  if (document.querySelector("dialog[open]") || (hasModifier && !isUndo)) return;
  if (target.matches("input, select")) {
    if (key === "escape" || key === "enter") target.blur();
    return;
  }
  if (target.matches("button") && (key === "enter" || key === " ")) {
    if (event.repeat) event.preventDefault();
    return;
  }
  const action = findAction(event, key);
  if (!action) return;
  event.preventDefault();
  if (target.id === "clip-position" && !action.keepsFocus) target.blur();
  if (!event.repeat || action.allowRepeat) action.run(event);
  recordingView.player.resumeContext();
}

/** Keep a clicked button from taking the focus, because Enter would then click it again. */
function preventButtonFocus(event) {
  if (!event.target.closest("button") || event.target.closest("dialog")) return;
  event.preventDefault();
  document.activeElement.blur();
}

/**
 * Release the focus after a change by pointer, so that shortcuts work again. Keyboard users keep
 * it.
 */
function blurAfterPointerChange(input) {
  let isPointerInput = false;
  input.addEventListener("pointerdown", () => (isPointerInput = true));
  input.addEventListener("blur", () => (isPointerInput = false));
  input.addEventListener("change", () => {
    if (isPointerInput) input.blur();
  });
}

function addPageListeners() {
  for (const { buttonId, isOnce, run } of ACTIONS.filter((action) => action.buttonId)) {
    getElement(buttonId).onclick = (event) => {
      if (!isOnce || event.detail <= 1) run(event);
    };
  }
  for (const button of document.querySelectorAll("[data-close]")) {
    button.onclick = () => button.closest("dialog").close();
  }
  getElement("export-form").onsubmit = submitExport;
  document.onkeydown = handleKeyDown;
  document.onclick = () => recordingView.player.resumeContext();
  document.onmousedown = preventButtonFocus;
  window.onbeforeprint = () => recordingList.renderPrintView();
  window.onbeforeunload = (event) => {
    if (recordingList.pendingSaveCount > 0 || recordingView.editor?.hasEdits)
      event.preventDefault();
  };
}

function addListListeners() {
  let searchTimeoutId;
  getElement("search").oninput = () => {
    clearTimeout(searchTimeoutId);
    searchTimeoutId = setTimeout(() => recordingList.applyFilter(), SEARCH_DEBOUNCE_MS);
  };
  blurAfterPointerChange(getElement("filter"));
  getElement("filter").onchange = () => recordingList.applyFilter();
  getElement("list").onscroll = ({ target }) => {
    const isNearEnd = target.scrollTop + 2 * target.clientHeight > target.scrollHeight;
    if (isNearEnd) recordingList.renderNextPage();
  };
}

function addEditorListeners() {
  getElement("offset").onchange = () => {
    try {
      if (recordingView.editor) submitOffsetField(recordingView.editor);
    } catch (error) {
      showActionError(error);
    }
  };
  getElement("drift").onchange = ({ target }) => {
    target.blur();
    recordingView.editor?.fitDrift(Number(target.value));
  };
}

/** Call `listener` with the pointer event and the open editor when the main button goes down. */
function addPointerListener(id, listener) {
  getElement(id).onpointerdown = (event) => {
    if (event.button === 0 && recordingView.isReady) listener(event, recordingView.editor);
  };
}

function addPointerListeners() {
  const { spectrogram, timeline } = recordingView;
  addPointerListener("spectrogram", (downEvent, editor) => {
    const startTime = spectrogram.getTimeAtPointer(downEvent);
    const handleEnd = (event, hasMoved) => {
      if (editor !== recordingView.editor) return;
      if (hasMoved) recordingView.selectRange(startTime, spectrogram.getTimeAtPointer(event));
      else recordingView.seek(startTime);
    };
    trackDrag(downEvent, () => {}, handleEnd);
  });

  addPointerListener("timeline", (downEvent, editor) => {
    const breakIndex = Number(downEvent.target.dataset.breakIndex);
    if (Number.isNaN(breakIndex)) return recordingView.seek(timeline.getTimeAtPointer(downEvent));
    // The distance from the pointer to the break's start stays the same during the drag.
    const grabTime = timeline.getTimeAtPointer(downEvent);
    const { start } = editor.timeMap.getBreakRange(breakIndex);
    const getBreakTime = (event) => start + timeline.getTimeAtPointer(event) - grabTime;
    const handleEnd = async (event, hasMoved) => {
      if (editor !== recordingView.editor) return;
      if (hasMoved) await editor.moveBreak(breakIndex, getBreakTime(event));
      else await editor.selectSegment(breakIndex + 1);
      if (editor === recordingView.editor) recordingView.playBreak(breakIndex);
    };
    trackDrag(
      downEvent,
      (event) => timeline.previewBreak(breakIndex, getBreakTime(event)),
      handleEnd,
    );
  });
  for (const [id, view] of Object.entries({ spectrogram, timeline })) {
    getElement(id).ondblclick = (event) => {
      if (recordingView.isReady) recordingView.addBreak(view.getTimeAtPointer(event));
    };
  }

  const strip = getElement("clip-position");
  strip.onmousedown = (event) => event.preventDefault(); // with the focus, it takes the arrow keys
  addPointerListener("clip-position", (downEvent, editor) => {
    const getTime = (event) => editor.recording.audioDuration * getPointerFraction(strip, event);
    trackDrag(
      downEvent,
      (event) => renderRecorderStrip(editor, getTime(event)),
      (event) => editor.moveClip(() => getTime(event)),
    );
  });
}

async function initialisePage() {
  addPageListeners();
  addListListeners();
  addEditorListeners();
  addPointerListeners();
  try {
    await recordingList.initialise();
    getElement("report-path").textContent = recordingList.reportPath;
  } catch (error) {
    showActionError(error);
  }
  pollStatus();
}

initialisePage();
