"use strict";
// The open recording: playback of its editor's time map, the audio window, and their display.

const SPEED_LABELS = new Map([
  [1, "Full speed"],
  [0.5, "Half speed"],
  [0.25, "Quarter speed"],
]);
const SPEAKER_ACTIVITY_DEBOUNCE_MS = 500;
const MATCH_DEBOUNCE_MS = 150;
/** A recording cannot be decided until it has been displayed for this long. */
const MIN_DISPLAY_TIME_MS = 250;
const MIN_LOOP_SECONDS = 0.1;
/** The loop around a break includes this much of each segment. */
const BREAK_CONTEXT_SECONDS = 1.5;
/** Playback starts when the frames of this duration are loaded. */
const INITIAL_BUFFER_SECONDS = 0.2;
const WINDOW_OVERLAP_SECONDS = 1;
/** A drawing becomes visible at the display's next refresh. */
const DISPLAY_LATENCY_MS = 16;

function setButtonLabel(button, text, shortcut) {
  button.textContent = `${text} `;
  appendElement(button, "kbd", {}, shortcut);
}

/**
 * Assign `text` only if it differs, so that a selection in `element` survives repeated rendering.
 */
function updateText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function isSameRange(first, second) {
  return first.start === second.start && first.end === second.end;
}

/**
 * Return the speech range of `audioWindow`. In long audio, search only where there is ultrasound.
 */
function getDefaultLoop(recording, timeMap, audioWindow) {
  const isWholeAudio = audioWindow.end - audioWindow.start >= recording.audioDuration;
  if (isWholeAudio) return findSpeechRange(audioWindow);
  return findSpeechRange(audioWindow, timeMap.getRange(recording.ultrasoundDuration));
}

/**
 * Load a recording, its first audio window, and the frames of up to `maxSeconds` of its default
 * loop.
 */
async function preloadRecording(index, maxSeconds, shouldContinue, editedTimeMap) {
  const recording = await Recording.load(index);
  if (recording.error) return { recording };
  const timeMap = editedTimeMap ?? recording.initialCandidate.timeMap;
  const audioWindow = await recording.loadAudioWindow(recording.getSegmentWindowRange(timeMap, 0));
  const { start, end } = getDefaultLoop(recording, timeMap, audioWindow);
  const range = { start, end: Math.min(end, start + maxSeconds) };
  await recording.loadFrames(timeMap, range, shouldContinue);
  return { recording, audioWindow };
}

/** Requests one match curve at a time, because the first of a long recording takes a while. */
class MatchCurveLoader {
  /** The latest curve of the open recording. It can lag behind an edit. */
  curve = null;
  #request = null;
  #isLoading = false;
  #timeoutId;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
  }

  clear() {
    this.curve = null;
    this.#request = null;
    this.#setStatus("", "");
  }

  request(recording, timeMap) {
    if (this.#request?.timeMap === timeMap) return;
    this.#request = { recording, timeMap };
    this.#setStatus("loading", this.curve ? "" : "Measuring the match\u2026");
    clearTimeout(this.#timeoutId);
    this.#timeoutId = setTimeout(() => this.#load(), MATCH_DEBOUNCE_MS);
  }

  async #load() {
    const request = this.#request;
    if (this.#isLoading || !request) return;
    this.#isLoading = true;
    const curve = await request.recording.loadMatchCurve(request.timeMap).catch(() => null);
    this.#isLoading = false;
    if (request !== this.#request) return this.#load();
    this.curve = curve;
    if (curve) this.#setStatus("loaded", "");
    else this.#setStatus("failed", "The match cannot be measured.");
    this.#onChange();
  }

  #setStatus(status, message) {
    getElement("timeline").dataset.match = status;
    getElement("match-status").textContent = message;
  }
}

class RecordingView {
  /** Null until the open recording is playable. */
  editor = null;
  /** Whether the open recording, or its error, has been displayed for long enough to be decided. */
  canDecide = false;
  player = new AudioPlayer();
  spectrogram = new SpectrogramView(getElement("spectrogram"));
  timeline = new TimelineView();
  /** Called after each change of the editor, including its replacement. */
  onEditorChange = () => {};
  #fanView = new FanView(getElement("fan"));
  #matchLoader = new MatchCurveLoader(() => this.#renderTimeline());
  /** The time map and the kind of candidate that the audio window was loaded for. */
  #playingCandidate = null;
  #speakerActivity = [];
  #loopsWholeWindow = false;
  #loadErrorMessage = "";
  #decisionTimeoutId;
  /** Incremented on each change of recording, time map or window, to discard stale responses. */
  #requestId = 0;
  #onError;

  constructor(onError) {
    this.#onError = onError;
    const handleAnimationFrame = (timestampMs) => {
      this.#renderPlayback(timestampMs);
      requestAnimationFrame(handleAnimationFrame);
    };
    requestAnimationFrame(handleAnimationFrame);
    new ResizeObserver(() => {
      this.#renderSpectrogram();
      this.#renderTimeline();
    }).observe(getElement("spectrogram"));
    this.player.context.onstatechange = () => this.#renderPlayerControls();
  }

  get recording() {
    return this.editor?.recording;
  }

  get isReady() {
    return this.editor !== null;
  }

  close() {
    this.#requestId++;
    if (this.editor) this.editor.onChange = () => {};
    this.editor = null;
    this.canDecide = false;
    clearTimeout(this.#decisionTimeoutId);
    this.#matchLoader.clear();
    this.#fanView.clear();
    this.player.update({ audioWindow: null });
    delete getElement("recording").dataset.ready;
    this.#renderEditor();
    this.#renderSpectrogram();
  }

  /** Load and play the recording of a row of the list. `draft` is an Editor to continue with. */
  async open(row, draft) {
    this.close();
    const requestId = this.#requestId;
    this.#loadErrorMessage = "";
    this.renderTitle({ ...row, reason: "" });

    const { recording, audioWindow, error } = await preloadRecording(
      row.index,
      INITIAL_BUFFER_SECONDS,
      undefined,
      draft?.timeMap,
    ).catch((error) => ({ error }));
    if (requestId !== this.#requestId) return;
    this.#loadErrorMessage = error?.message ?? recording.error ?? "";
    if (recording) this.renderTitle(recording);
    this.#decisionTimeoutId = setTimeout(() => {
      this.canDecide = true;
      this.#renderDecisionButtons();
    }, MIN_DISPLAY_TIME_MS);
    if (this.#loadErrorMessage) return;

    draft?.replaceRecording(recording);
    this.editor = draft ?? new Editor(recording);
    this.editor.onChange = () => this.#handleEditorChange();
    this.editor.onError = this.#onError;
    this.#playingCandidate = null;
    getElement("screen").dataset.tipSide = recording.tipSide;
    this.#playWindow(audioWindow);
    await this.#handleEditorChange();
  }

  renderTitle({ prompt, path, headline, reason }) {
    getElement("prompt").textContent = prompt || path;
    getElement("path").textContent = prompt ? path : "";
    getElement("headline").textContent = headline;
    getElement("reason").textContent = reason;
  }

  addBreak(time = this.player.getCurrentTime()) {
    this.editor?.addBreak(time, this.#matchLoader.curve);
  }

  /** Select the previous (`direction` -1) or the next (1) segment, and play the break before it. */
  async stepSegment(direction) {
    const { editor } = this;
    await editor?.selectAdjacentSegment(direction);
    if (editor && editor === this.editor) this.playBreak(editor.segmentIndex - 1);
  }

  /** Loop around a break. The index -1 stands for the start of the recording. */
  playBreak(breakIndex) {
    const { recording, timeMap } = this.editor;
    if (breakIndex < 0) {
      this.#loadWindow(recording.getSegmentWindowRange(timeMap, 0), {});
      return;
    }
    const { start, end } = timeMap.getBreakRange(breakIndex);
    const loop = { start: start - BREAK_CONTEXT_SECONDS, end: end + BREAK_CONTEXT_SECONDS };
    const windowStart = (start + end - AUDIO_WINDOW_SECONDS) / 2;
    this.#loadWindow(recording.getWindowRange(timeMap, windowStart), { loop });
  }

  /** Play from any time of the recording, and select its segment. */
  async seek(time) {
    const { editor } = this;
    await editor?.selectSegment(editor.timeMap.findPrecedingSegmentIndex(time));
    if (!editor || editor !== this.editor) return;
    const { start, end } = this.player.audioWindow;
    if (time >= start && time < end) return this.selectRange(time, time);
    const windowRange = editor.recording.getWindowRange(
      editor.timeMap,
      time - WINDOW_OVERLAP_SECONDS,
    );
    await this.#loadWindow(windowRange, { loop: windowRange, startTime: time });
  }

  /** Move to the previous (`direction` -1) or the next (1) audio window. */
  async stepWindow(direction) {
    const { editor } = this;
    if (!editor || editor.recording.hasSingleAudioWindow(editor.timeMap)) return;
    const stride = AUDIO_WINDOW_SECONDS - WINDOW_OVERLAP_SECONDS;
    const start = this.player.audioWindow.start + direction * stride;
    const range = editor.recording.getWindowRange(editor.timeMap, start);
    this.#loadWindow(range);
    editor.selectSegment(editor.timeMap.findPrecedingSegmentIndex((range.start + range.end) / 2));
  }

  togglePlayback() {
    this.#updatePlayer({ isPaused: this.player.isPlaying });
  }

  toggleLoopMode() {
    this.#loopsWholeWindow = !this.#loopsWholeWindow;
    if (this.isReady) this.#playWindow(this.player.audioWindow);
  }

  cycleSpeed() {
    const speeds = [...SPEED_LABELS.keys()];
    const nextIndex = (speeds.indexOf(this.player.speed) + 1) % speeds.length;
    this.#updatePlayer({ speed: speeds[nextIndex] });
  }

  /** Pause, and move the playhead by `frameCount` frames. */
  stepFrames(frameCount) {
    if (!this.isReady) return;
    const { start, end } = this.player.audioWindow;
    const time = this.player.getCurrentTime() + frameCount / this.recording.fps;
    this.#updatePlayer({ isPaused: true }, clamp(time, start, end));
  }

  /**
   * Loop between two times, in either order. If they are closer than MIN_LOOP_SECONDS, seek there.
   */
  selectRange(firstTime, secondTime) {
    if (!this.isReady) return;
    const { audioWindow, loop } = this.player;
    const start = Math.min(firstTime, secondTime);
    const end = Math.max(firstTime, secondTime);
    if (end - start >= MIN_LOOP_SECONDS) {
      this.#updatePlayer({ loop: { start, end } }, start);
    } else if (start < loop.start || start > loop.end) {
      this.#updatePlayer({ loop: { start: audioWindow.start, end: audioWindow.end } }, start);
    } else {
      this.#updatePlayer({}, start);
    }
  }

  /** After a change of time map, the audio continues unless the segment has left its window. */
  async #handleEditorChange() {
    const { recording, candidate, timeMap, segmentIndex } = this.editor;
    this.#renderEditor();
    if (candidate === this.#playingCandidate) return;
    this.#playingCandidate = candidate;
    this.#matchLoader.request(recording, timeMap);

    let range = recording.getWindowRange(timeMap, this.player.audioWindow.start);
    const segment = timeMap.getSegmentRange(segmentIndex, recording.ultrasoundDuration);
    if (segment.start >= range.end || segment.end <= range.start) {
      range = recording.getSegmentWindowRange(timeMap, segmentIndex);
    }
    await this.#loadWindow(range);
  }

  /**
   * Load the audio, the frames and finally the speaker activity of a time range. Playback restarts
   * if the range is another one, or if `playback` gives the options of #playWindow.
   */
  async #loadWindow(range, playback) {
    const { recording, timeMap } = this.editor;
    const { player } = this;
    const requestId = ++this.#requestId;
    const isCurrent = () => requestId === this.#requestId;
    const handleChunkLoaded = () => {
      if (isCurrent()) this.#renderSpectrogram();
      return isCurrent();
    };
    this.#speakerActivity = [];
    delete getElement("spectrogram").dataset.speaking;
    this.#renderSpectrogram();
    try {
      const audioWindow = await recording.loadAudioWindow(range);
      if (!isCurrent()) return;
      if (playback || !isSameRange(audioWindow, player.audioWindow)) {
        this.#playWindow(audioWindow, playback);
      }
      // The frames after the playhead are needed first.
      for (const start of [player.getCurrentTime(), audioWindow.start]) {
        await recording.loadFrames(timeMap, { start, end: audioWindow.end }, handleChunkLoaded);
      }
      setTimeout(
        () => this.#loadSpeakerActivity(audioWindow, isCurrent),
        SPEAKER_ACTIVITY_DEBOUNCE_MS,
      );
    } catch (error) {
      if (isCurrent()) this.#onError(error);
    }
  }

  async #loadSpeakerActivity(audioWindow, isCurrent) {
    if (!isCurrent()) return;
    const { recording, timeMap } = this.editor;
    const intervals = await recording.loadSpeakerActivity(timeMap, audioWindow).catch(() => []);
    if (!isCurrent()) return;
    this.#speakerActivity = intervals;
    getElement("spectrogram").dataset.speaking = intervals.map(({ label }) => label).join(" ");
    this.#renderSpectrogram();
  }

  /** Play the part of `loop` that is inside `audioWindow`, or else the default loop. */
  #playWindow(audioWindow, { loop, startTime } = {}) {
    const { recording, timeMap } = this.editor;
    loop ??= this.#loopsWholeWindow ? audioWindow : getDefaultLoop(recording, timeMap, audioWindow);
    const start = clamp(loop.start, audioWindow.start, audioWindow.end - MIN_LOOP_SECONDS);
    const end = clamp(loop.end, start + MIN_LOOP_SECONDS, audioWindow.end);
    this.player.update({ audioWindow, loop: { start, end } }, startTime ?? start);
    this.#renderPlayerControls();
    this.#renderSpectrogram();
    this.#renderTimeline();
  }

  #updatePlayer(changes, startTime) {
    if (this.isReady) this.player.update(changes, startTime);
    this.#renderPlayerControls();
  }

  #renderEditor() {
    renderRecorderStrip(this.editor);
    this.#renderTimeline();
    renderEditorPanel(this.editor);
    this.#renderDecisionButtons();
    this.onEditorChange();
  }

  #renderDecisionButtons() {
    getElement("accept").disabled = !(this.canDecide && this.isReady) || this.editor.isSearching;
    getElement("discard").disabled = !this.canDecide;
  }

  #renderPlayerControls() {
    const { speed, isPlaying } = this.player;
    setButtonLabel(getElement("play"), isPlaying ? "Pause" : "Play", "Space");
    setButtonLabel(getElement("speed"), SPEED_LABELS.get(speed), "S");
    setButtonLabel(getElement("loop"), this.#loopsWholeWindow ? "Loop all" : "Loop speech", "A");
    if (!this.isReady) return;
    getElement("window-controls").hidden = this.recording.hasSingleAudioWindow(this.editor.timeMap);
  }

  #renderSpectrogram() {
    this.spectrogram.drawBackground(
      this.recording,
      this.player.audioWindow,
      this.editor?.candidate,
      this.#speakerActivity,
    );
  }

  #renderTimeline() {
    this.timeline.render(this.editor, this.player.audioWindow, this.#matchLoader.curve);
  }

  /** Draw the frame and the playheads for one display refresh. */
  #renderPlayback(timestampMs) {
    const { recording, player } = this;
    const time = player.getCurrentTime(timestampMs + DISPLAY_LATENCY_MS);
    const position = this.isReady ? recording.getFramePosition(this.editor.timeMap, time) : NaN;
    const frame = this.isReady ? recording.getFrame(position) : undefined;
    const isLoading = frame === undefined;
    const isFrameMissing = frame === null;
    const isAutoplayBlocked = !player.isPaused && !player.isPlaying;

    // Audio without a frame shows, dimmed, frame 0 before the start and otherwise the last frame
    // drawn.
    if (!isFrameMissing) this.#fanView.draw(recording, frame);
    else if (position < 0) this.#fanView.draw(recording, recording.getFrame(0));
    getElement("screen").classList.toggle("no-frame", isFrameMissing && !isAutoplayBlocked);
    this.spectrogram.drawPlayhead(time, player.loop);
    this.timeline.renderPlayhead(time);

    let notice = "";
    if (this.isReady && isAutoplayBlocked) notice = "Press Space to play";
    else if (isLoading) notice = this.#loadErrorMessage || "Opening\u2026";
    else if (isFrameMissing) notice = "No picture goes with this sound";
    updateText(getElement("notice"), notice);
    if (!isLoading) getElement("recording").dataset.ready ??= recording.index;
  }
}
