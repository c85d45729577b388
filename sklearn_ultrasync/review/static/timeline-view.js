"use strict";
// The timeline of the whole recording, with its segments, breaks and match, and the position of a
// clip in a recorder's audio.

/** Speech whose match is below this is drawn as a mismatch. */
const MIN_GOOD_MATCH = 0.5;
const SEGMENT_BAR_HEIGHT_PX = 19;
/** A pointer that moves less than this between down and up has clicked. */
const MIN_DRAG_DISTANCE_PX = 3;

/** Position an element over `range` in a container that spans `containerRange`. */
function positionElement(element, range, containerRange) {
  const getPercentage = (time) =>
    100 * clamp((time - containerRange.start) / (containerRange.end - containerRange.start), 0, 1);
  element.style.left = `${getPercentage(range.start)}%`;
  element.style.width = `${getPercentage(range.end) - getPercentage(range.start)}%`;
}

/** Call `onMove` while the pointer of a pointerdown event is dragged, and `onEnd` at its release. */
function trackDrag(downEvent, onMove, onEnd) {
  const controller = new AbortController();
  const options = { signal: controller.signal };
  let hasMoved = false;
  const handleMove = (event) => {
    hasMoved ||= Math.abs(event.clientX - downEvent.clientX) >= MIN_DRAG_DISTANCE_PX;
    if (hasMoved) onMove(event);
  };
  const handleUp = (event) => {
    controller.abort();
    onEnd(event, hasMoved);
  };
  addEventListener("pointermove", handleMove, options);
  addEventListener("pointerup", handleUp, options);
  addEventListener("pointercancel", () => controller.abort(), options);
}

/** Its horizontal axis is the playable range of the audio. */
class TimelineView {
  #element = getElement("timeline");
  #range = null;

  /** Return the audio time under a pointer event. */
  getTimeAtPointer(event) {
    const { start, end } = this.#range;
    return start + (end - start) * getPointerFraction(this.#element, event);
  }

  /** `editor` is null while no recording is open, and `matchCurve` until it is measured. */
  render(editor, audioWindow, matchCurve) {
    getElement("timeline-marks").replaceChildren();
    const canvas = getElement("match");
    const hasSingleWindow = editor?.recording.hasSingleAudioWindow(editor.timeMap) ?? true;
    this.#element.classList.toggle("long", !hasSingleWindow);
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    this.#range = editor?.recording.getPlayableRange(editor.timeMap);
    if (!editor) return;

    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    const plotHeight = canvas.clientHeight - (hasSingleWindow ? 0 : AXIS_HEIGHT_PX);
    if (matchCurve) this.#drawMatch(context, editor.timeMap, matchCurve, plotHeight);
    this.#appendSegments(editor);
    this.#appendBreaks(editor);
    if (hasSingleWindow) return;
    drawTimeAxis(context, editor.recording, this.#range, canvas.clientWidth, plotHeight);
    this.#appendMark("audio-window", audioWindow);
  }

  renderPlayhead(time) {
    const playhead = getElement("timeline-playhead");
    playhead.hidden = !this.#range;
    if (!this.#range) return;
    // A translation, unlike a position, needs no new layout at each display refresh.
    const { start, end } = this.#range;
    playhead.style.translate = `${100 * clamp((time - start) / (end - start), 0, 1)}cqw`;
  }

  /** Show a break's mark at `time`, while it is dragged. */
  previewBreak(breakIndex, time) {
    const mark = this.#element.querySelector(`[data-break-index="${breakIndex}"]`);
    if (mark) positionElement(mark, { start: time, end: time }, this.#range);
  }

  #appendMark(className, range) {
    const mark = appendElement(getElement("timeline-marks"), "div", { class: className });
    positionElement(mark, range, this.#range);
    return mark;
  }

  #appendSegments({ recording, timeMap, segmentIndex }) {
    for (const [index, { shift }] of timeMap.segments.entries()) {
      const range = timeMap.getSegmentRange(index, recording.ultrasoundDuration);
      const mark = this.#appendMark("segment", range);
      const offsetMs = 1000 * (recording.recorder ? range.start : shift);
      mark.title = describeOffset(recording, offsetMs);
      appendElement(mark, "span", {}, mark.title);
      mark.classList.toggle("selected", index === segmentIndex);
    }
  }

  #appendBreaks({ timeMap, breakIndex }) {
    for (const [index, { jumpMs }] of timeMap.breaks.entries()) {
      const mark = this.#appendMark("break", timeMap.getBreakRange(index));
      const loss = `${formatMilliseconds(Math.abs(jumpMs))} of ${jumpMs > 0 ? "pictures" : "sound"}`;
      mark.title = `${jumpMs ? `${loss} lost` : "A new break"}. Drag to move it.`;
      mark.dataset.breakIndex = index;
      mark.classList.toggle("selected", index === breakIndex);
    }
  }

  /** Draw a bar for each pixel column, over a tint that makes a mismatch stand out. */
  #drawMatch(context, timeMap, matchCurve, plotHeight) {
    const width = context.canvas.clientWidth;
    const { start, end } = this.#range;
    const columnSeconds = (end - start) / width;
    const maxHeight = plotHeight - SEGMENT_BAR_HEIGHT_PX;
    const [goodColour, poorColour, tint] = ["speaker", "mismatch", "mismatch-tint"].map(
      getCssColour,
    );
    for (let x = 0; x < width; x++) {
      const time = timeMap.toUltrasoundTime(start + x * columnSeconds);
      if (!(time >= 0)) continue;
      const match = computeMeanMatch(matchCurve, time, time + columnSeconds);
      if (Number.isNaN(match)) continue;
      const isGood = match >= MIN_GOOD_MATCH;
      if (!isGood) {
        context.fillStyle = tint;
        context.fillRect(x, SEGMENT_BAR_HEIGHT_PX, 1, maxHeight);
      }
      const height = 2 + (maxHeight - 4) * match;
      context.fillStyle = isGood ? goodColour : poorColour;
      context.fillRect(x, plotHeight - height, 1, height);
    }
  }
}

/** Show the other clips of the recorder, and this one with its start at `startTime`. */
function renderRecorderStrip(editor, startTime = editor?.timeMap.offsetMs / 1000) {
  if (!editor) return;
  const { recording } = editor;
  getElement("recorder").hidden = !recording.recorder;
  if (!recording.recorder) return;
  const strip = getElement("clip-position");
  const recorderRange = { start: 0, end: recording.audioDuration };
  strip.replaceChildren();
  for (const { name, start_s, end_s } of recording.recorder.other_clips) {
    const mark = appendElement(strip, "div", { class: "other-clip", title: name });
    positionElement(mark, { start: start_s, end: end_s }, recorderRange);
  }
  const clipRange = { start: startTime, end: startTime + recording.ultrasoundDuration };
  positionElement(appendElement(strip, "div", { class: "clip" }), clipRange, recorderRange);
  strip.ariaValueMax = recording.audioDuration;
  strip.ariaValueNow = startTime;
  strip.ariaValueText = describeOffset(recording, 1000 * startTime);
  getElement("clip-time").textContent = `Clip ${strip.ariaValueText}`;
}
