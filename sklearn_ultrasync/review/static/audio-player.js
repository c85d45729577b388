"use strict";
// Looped audio playback at a variable speed. The audio clock is the master clock: frames follow it.

const WSOLA_WINDOW_SECONDS = 0.024;
const WSOLA_SEARCH_RADIUS_SECONDS = 0.005;
const LEVEL_BLOCK_SECONDS = 0.02;
/** A block is speech if its level exceeds this fraction of the maximum level. */
const SPEECH_LEVEL_FRACTION = 0.1;
const PADDING_BEFORE_SPEECH_SECONDS = 0.5;
const PADDING_AFTER_SPEECH_SECONDS = 0.4;
/**
 * A start time that has passed when the audio thread receives it would put the clock out of step.
 */
const SCHEDULING_DELAY_SECONDS = 0.04;
const MAX_SCHEDULING_ATTEMPTS = 5;

/**
 * Change the duration of `samples` but not their pitch, by waveform-similarity overlap-add (WSOLA).
 */
function stretchAudio(samples, sampleRate, speed) {
  if (speed === 1) return samples;
  const hopLength = Math.round((WSOLA_WINDOW_SECONDS * sampleRate) / 2);
  const windowLength = 2 * hopLength;
  const searchRadius = Math.round(WSOLA_SEARCH_RADIUS_SECONDS * sampleRate);
  const padding = 3 * hopLength + searchRadius;
  const input = new Float32Array(samples.length + 2 * padding);
  input.set(samples, padding);
  const outputLength = Math.round(samples.length / speed);
  const output = new Float32Array(outputLength + windowLength);
  const hannWindow = Float32Array.from(
    { length: windowLength },
    (_, i) => Math.sin((Math.PI * i) / windowLength) ** 2,
  );

  let previousCentre = padding - hopLength;
  for (let outputStart = 0; outputStart < outputLength; outputStart += hopLength) {
    // Find the input window that best continues the previous one. The strides trade precision for
    // speed.
    const nominalCentre = padding + Math.round(outputStart * speed);
    let bestCentre = nominalCentre;
    let bestCorrelation = 0;
    for (
      let centre = nominalCentre - searchRadius;
      centre <= nominalCentre + searchRadius;
      centre += 2
    ) {
      let correlation = 0;
      for (let i = -hopLength; i < hopLength; i += 4) {
        correlation += input[centre + i] * input[previousCentre + hopLength + i];
      }
      if (correlation > bestCorrelation) {
        bestCentre = centre;
        bestCorrelation = correlation;
      }
    }
    for (let i = 0; i < windowLength; i++) {
      output[outputStart + i] += hannWindow[i] * input[bestCentre - hopLength + i];
    }
    previousCentre = bestCentre;
  }
  return output.subarray(hopLength, hopLength + outputLength);
}

/**
 * Return the time range of `audioWindow` without its leading and trailing silence, ignoring audio
 * outside `searchRange`.
 */
function findSpeechRange(audioWindow, searchRange = audioWindow) {
  const { start, end, samples, sampleRate } = audioWindow;
  const blockLength = Math.round(LEVEL_BLOCK_SECONDS * sampleRate);
  const levels = [];
  for (let blockStart = 0; blockStart + blockLength <= samples.length; blockStart += blockLength) {
    let energy = 0;
    for (let i = blockStart; i < blockStart + blockLength; i++) energy += samples[i] ** 2;
    const time = start + blockStart / sampleRate;
    const isSearched = time >= searchRange.start && time <= searchRange.end;
    levels.push(isSearched ? Math.sqrt(energy) : 0);
  }
  const maxLevel = Math.max(...levels);
  if (!(maxLevel > 0)) return { start, end };
  const isSpeech = (level) => level > SPEECH_LEVEL_FRACTION * maxLevel;
  const speechStart = start + (levels.findIndex(isSpeech) * blockLength) / sampleRate;
  const speechEnd = start + (levels.findLastIndex(isSpeech) * blockLength) / sampleRate;
  return {
    start: Math.max(start, speechStart - PADDING_BEFORE_SPEECH_SECONDS),
    end: Math.min(end, speechEnd + PADDING_AFTER_SPEECH_SECONDS),
  };
}

/**
 * Plays the range `loop` of one audio window repeatedly. Times are in seconds on the audio's clock.
 */
class AudioPlayer {
  context = new AudioContext({ latencyHint: "interactive" });
  audioWindow = null;
  loop = { start: 0, end: 1 };
  speed = 1;
  /** Whether the user has paused. Playback can also be blocked by the browser: see `isPlaying`. */
  isPaused = false;
  #sourceNode = null;
  /** The audio time at which playback started, and the context's time at that moment. */
  #startTime = 0;
  #startContextTime = 0;

  /** A browser suspends the context until the page receives a key press or a click. */
  get isPlaying() {
    return this.#sourceNode !== null && this.context.state === "running";
  }

  resumeContext() {
    if (this.context.state !== "running") this.context.resume();
  }

  /** Return the audio time that leaves the output device at `timestampMs` of performance.now(). */
  getCurrentTime(timestampMs = performance.now()) {
    if (!this.isPlaying) return this.#startTime;
    const { contextTime, performanceTime } = this.context.getOutputTimestamp();
    const outputContextTime = performanceTime
      ? contextTime + (timestampMs - performanceTime) / 1000
      : this.context.currentTime;
    const elapsed = Math.max(0, outputContextTime - this.#startContextTime) * this.speed;
    const { start, end } = this.loop;
    return start + ((this.#startTime - start + elapsed) % (end - start));
  }

  /** Set any of `audioWindow`, `loop`, `speed` and `isPaused`, and continue from `startTime`. */
  update(changes, startTime = this.getCurrentTime()) {
    this.#sourceNode?.stop();
    this.#sourceNode = null;
    Object.assign(this, changes);
    this.#startTime = startTime;
    if (this.audioWindow && !this.isPaused) this.#startPlayback();
  }

  #startPlayback() {
    const { start, end } = this.loop;
    const isInsideLoop = this.#startTime >= start && this.#startTime < end;
    if (!isInsideLoop) this.#startTime = start;
    const buffer = this.#createLoopBuffer();
    // Round the loop to whole samples, so that no error accumulates over repetitions.
    this.loop = { start, end: start + buffer.duration * this.speed };
    // On a busy computer the start time can pass before start() is called, so check afterwards.
    for (let attempt = 1; attempt <= MAX_SCHEDULING_ATTEMPTS; attempt++) {
      this.#sourceNode?.stop();
      this.#sourceNode = new AudioBufferSourceNode(this.context, { buffer, loop: true });
      this.#sourceNode.connect(this.context.destination);
      this.#startContextTime = this.context.currentTime + attempt * SCHEDULING_DELAY_SECONDS;
      this.#sourceNode.start(this.#startContextTime, (this.#startTime - start) / this.speed);
      if (this.context.currentTime < this.#startContextTime) break;
    }
  }

  #createLoopBuffer() {
    const { audioWindow, speed, loop } = this;
    const { samples, sampleRate, samplesBySpeed } = audioWindow;
    if (!samplesBySpeed.has(speed))
      samplesBySpeed.set(speed, stretchAudio(samples, sampleRate, speed));
    const getSampleIndex = (time) => Math.round(((time - audioWindow.start) / speed) * sampleRate);
    const startIndex = getSampleIndex(loop.start);
    const endIndex = getSampleIndex(loop.end);
    const buffer = new AudioBuffer({ length: endIndex - startIndex, sampleRate });
    buffer.copyToChannel(samplesBySpeed.get(speed).slice(startIndex, endIndex), 0);
    return buffer;
  }
}
