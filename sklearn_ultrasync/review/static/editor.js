"use strict";
// The editing state of one recording: the time map that plays, the selection, and the undo history.

/** Return the mean of a match curve between two ultrasound times, or NaN if it has no values. */
function computeMeanMatch({ step, values }, start, end) {
  const startIndex = Math.max(Math.round(start / step), 0);
  const endIndex = Math.max(Math.round(end / step), startIndex + 1);
  const definedValues = values.slice(startIndex, endIndex).filter((value) => value !== null);
  return definedValues.reduce((sum, value) => sum + value, 0) / definedValues.length;
}

/** Commands run in the order of their calls, although an edit waits for the server. */
class Editor {
  /** The candidate that plays. Accepting the recording saves exactly its time map. */
  candidate;
  segmentIndex = 0;
  /** The break that is moved or removed. It is adjacent to the selected segment. */
  breakIndex = 0;
  isSearching = false;
  /** Describes the result of the last search. */
  statusMessage = "";
  pendingCommands = Promise.resolve();
  onChange = () => {};
  onError = () => {};
  #ownCandidate;
  #history = [];

  constructor(recording) {
    this.recording = recording;
    this.candidate = recording.initialCandidate;
    this.#ownCandidate = recording.candidates.find(({ kind }) => kind === "own");
  }

  get timeMap() {
    return this.candidate.timeMap;
  }

  get hasEdits() {
    return this.#history.length > 0;
  }

  get candidates() {
    const proposed = this.recording.candidates.filter(({ kind }) => kind !== "own");
    return this.#ownCandidate ? [...proposed, this.#ownCandidate] : proposed;
  }

  /** Continue with a newer copy of the recording, whose proposed candidates may differ. */
  replaceRecording(recording) {
    this.recording = recording;
    const { kind, timeMap } = this.candidate;
    const same = this.candidates.find((each) => each.kind === kind && each.timeMap.equals(timeMap));
    if (same) this.candidate = same;
    else this.candidate = this.#ownCandidate = { kind: "own", timeMap };
  }

  selectCandidate(candidateIndex) {
    return this.#enqueue(() => {
      this.candidate = this.candidates[candidateIndex] ?? this.candidate;
      this.#select(this.segmentIndex);
    });
  }

  selectSegment(segmentIndex) {
    return this.#enqueue(() => this.#select(segmentIndex));
  }

  selectAdjacentSegment(direction) {
    return this.#enqueue(() => this.#select(this.segmentIndex + direction));
  }

  undoEdit() {
    return this.#enqueue(() => {
      const state = this.#history.pop();
      if (!state) return;
      this.candidate = state.candidate;
      this.#ownCandidate = state.ownCandidate;
      this.replaceRecording(this.recording);
      this.#select(state.segmentIndex, state.breakIndex);
    });
  }

  shiftSegment(shiftMs) {
    return this.#enqueue(() => this.#shiftSegment(shiftMs));
  }

  setSegmentOffset(offsetMs) {
    return this.#enqueue(() => {
      return this.#shiftSegment(offsetMs - 1000 * this.timeMap.segments[this.segmentIndex].shift);
    });
  }

  /** Move the whole clip. `getStartTime` maps the audio time of frame 0 to the new one. */
  moveClip(getStartTime) {
    return this.#enqueue(() => {
      const { audioDuration, ultrasoundDuration } = this.recording;
      const start = this.timeMap.offsetMs / 1000;
      const newStart = clamp(getStartTime(start), 0, audioDuration - ultrasoundDuration / 2);
      return this.#edit("shift_time_map", { shift_ms: 1000 * (newStart - start) });
    });
  }

  /** Split the segment at `audioTime`, and select the part that matches worse in `matchCurve`. */
  addBreak(audioTime, matchCurve) {
    return this.#enqueue(async () => {
      const breakIndex = this.timeMap.findPrecedingSegmentIndex(audioTime);
      const { start, end } = this.timeMap.segments[breakIndex];
      const time = this.#getBreakTime(audioTime, breakIndex);
      if (time >= end) throw new Error("There is a break here already.");
      await this.#edit("add_break", { at_s: time });
      const isEarlierWorse =
        matchCurve &&
        computeMeanMatch(matchCurve, start, time) < computeMeanMatch(matchCurve, time, end);
      this.#select(isEarlierWorse ? breakIndex : breakIndex + 1, breakIndex);
    });
  }

  /** Move a break so that the segment before it ends at `audioTime`. */
  moveBreak(breakIndex, audioTime) {
    return this.#enqueue(() => this.#moveBreak(breakIndex, audioTime, breakIndex));
  }

  /** Move the selected break to the frame that plays at `audioTime`. */
  moveBreakToFrame(audioTime) {
    return this.#enqueue(() => {
      const segmentIndex = this.timeMap.findPrecedingSegmentIndex(audioTime);
      return this.#moveBreak(this.breakIndex, audioTime, segmentIndex);
    });
  }

  /** Remove the selected break. The selected segment takes the offset of its neighbour. */
  removeBreak() {
    return this.#enqueue(async () => {
      const { breakIndex, segmentIndex } = this;
      if (!this.timeMap.breaks.length) return;
      const keepLater = segmentIndex === breakIndex;
      await this.#edit("remove_break", { break_index: breakIndex, keep_later: keepLater });
      this.#select(breakIndex);
    });
  }

  fitSegment() {
    return this.#search("fit_segment", () => ({ segment_index: this.segmentIndex }));
  }

  fitDrift(drift) {
    return this.#search("fit_drift", () => ({ drift }));
  }

  placeClip() {
    return this.#search("place_clip", () => ({ near_s: this.timeMap.offsetMs / 1000 }));
  }

  #getBreakTime(audioTime, segmentIndex) {
    const time = this.timeMap.toUltrasoundTime(audioTime, segmentIndex);
    if (time > 0 && time < this.recording.ultrasoundDuration) return time;
    throw new Error("A break must be between the first picture and the last.");
  }

  async #moveBreak(breakIndex, audioTime, segmentIndex) {
    if (!this.timeMap.breaks.length) return;
    const time = this.#getBreakTime(audioTime, segmentIndex);
    await this.#edit("move_break", { break_index: breakIndex, at_s: time });
    if (breakIndex !== this.breakIndex) this.#select(breakIndex + 1);
  }

  #shiftSegment(shiftMs) {
    return this.#edit("shift_segment", { segment_index: this.segmentIndex, shift_ms: shiftMs });
  }

  #select(segmentIndex, breakIndex) {
    this.segmentIndex = clamp(segmentIndex, 0, this.timeMap.breaks.length);
    this.breakIndex = breakIndex ?? Math.max(this.segmentIndex - 1, 0);
  }

  /** Apply an operation of the library, and record the previous state if the time map changes. */
  async #edit(operation, parameters) {
    const { candidate, segmentIndex, breakIndex } = this;
    const timeMap = await this.recording.editTimeMap(this.timeMap, operation, parameters);
    if (timeMap.equals(candidate.timeMap)) return;
    this.#history.push({ candidate, ownCandidate: this.#ownCandidate, segmentIndex, breakIndex });
    this.candidate = this.#ownCandidate = { kind: "own", timeMap };
  }

  /** Run an operation that needs the model. Other commands are ignored until it ends. */
  #search(operation, getParameters) {
    if (this.isSearching) return this.pendingCommands;
    const result = this.#enqueue(async () => {
      const getShift = () => this.timeMap.segments[this.segmentIndex].shift;
      const previousShift = getShift();
      try {
        await this.#edit(operation, getParameters());
      } finally {
        this.isSearching = false;
      }
      this.statusMessage = describeSearchResult(1000 * (getShift() - previousShift));
    });
    this.isSearching = true;
    this.onChange();
    return result;
  }

  #enqueue(command) {
    if (this.isSearching) return this.pendingCommands;
    this.pendingCommands = this.pendingCommands.then(async () => {
      this.statusMessage = "";
      try {
        await command();
        this.onError(null);
      } catch (error) {
        this.onError(error);
      }
      this.onChange();
    });
    return this.pendingCommands;
  }
}

/** Return "256 ms later" or "12.30 s earlier". */
function describeShift(shiftMs) {
  const magnitudeMs = Math.abs(shiftMs);
  const amount =
    magnitudeMs < 10_000 ? formatMilliseconds(magnitudeMs) : `${(magnitudeMs / 1000).toFixed(1)} s`;
  return `${amount} ${shiftMs > 0 ? "later" : "earlier"}`;
}

function describeSearchResult(shiftMs) {
  if (Math.abs(shiftMs) < 1) return "Nothing nearby fits better.";
  return `Moved ${describeShift(shiftMs)}. Watch and listen before you accept it.`;
}
