"use strict";
// The HTTP client, and one recording's data: metadata, candidate time maps, audio windows and frames.

const AUDIO_WINDOW_SECONDS = 8;
/** Audio up to this duration is loaded as a single window. */
const MAX_SINGLE_WINDOW_SECONDS = 14;
/** A clip plays with at least this much of the recorder's audio on each side. */
const CLIP_MARGIN_SECONDS = 0.5;
const FRAME_CHUNK_CACHE_SIZE = 60;
const AUDIO_WINDOW_CACHE_SIZE = 8;
const RECORDING_CACHE_SIZE = 5;
const CHUNK_HEADER_BYTES = 12;
const CONNECTION_ERROR_MESSAGE =
  "The program has stopped. Your earlier decisions are saved. Run ultrasync review again to go on.";

/**
 * Send a GET request, or a POST request with a JSON `body`. Return parsed JSON or an ArrayBuffer.
 */
async function sendRequest(url, body) {
  const options = body
    ? {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify(body),
      }
    : {};
  let response;
  try {
    response = await fetch(url, options);
  } catch {
    throw new Error(CONNECTION_ERROR_MESSAGE);
  }
  if (!response.ok) throw new Error(await response.text(), { cause: response.status });
  const isJson = response.headers.get("Content-Type").includes("json");
  return isJson ? response.json() : response.arrayBuffer();
}

function clamp(value, min, max) {
  return Math.min(Math.max(value, min), max);
}

/** Return the quantile `fraction` of a typed array. */
function computeQuantile(values, fraction) {
  const sorted = values.slice().sort();
  return sorted[Math.floor(fraction * (sorted.length - 1))];
}

/** A least-recently-used cache of promises, which evicts a promise that rejects. */
class PromiseCache {
  #entries = new Map();
  #capacity;

  constructor(capacity) {
    this.#capacity = capacity;
  }

  /** Return the promise for `key`. On a cache miss, `load` creates it. */
  getOrLoad(key, load) {
    const entry = this.#entries.get(key) ?? this.#createEntry(key, load);
    // A Map iterates in insertion order, so reinsertion marks the entry as the most recently used.
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    if (this.#entries.size > this.#capacity) {
      const [oldestKey] = this.#entries.keys();
      this.#entries.delete(oldestKey);
    }
    return entry.promise;
  }

  /** Return the value for `key` if its promise is fulfilled, and otherwise undefined. */
  getLoaded(key) {
    return this.#entries.get(key)?.value;
  }

  delete(key) {
    this.#entries.delete(key);
  }

  #createEntry(key, load) {
    const entry = { promise: load(), value: undefined };
    entry.promise.then(
      (value) => (entry.value = value),
      () => this.delete(key),
    );
    return entry;
  }
}

/**
 * A time map that the user can play and accept.
 * @typedef {Object} Candidate
 * @property {"estimate"|"stored"|"rival"|"own"} kind Its origin, and its CSS class in parts.css:
 *   "rival" is an alternative peak of the score curve, and "own" is edited by the user.
 * @property {TimeMap} timeMap
 */

/** One recording. Times are in seconds on the audio's clock, and a time range is {start, end}. */
class Recording {
  static #cache = new PromiseCache(RECORDING_CACHE_SIZE);

  static load(index) {
    return Recording.#cache.getOrLoad(index, async () => {
      return new Recording(await sendRequest(`recordings/${index}`));
    });
  }

  static invalidate(index) {
    Recording.#cache.delete(index);
  }

  #frameChunks = new PromiseCache(FRAME_CHUNK_CACHE_SIZE);
  #audioWindows = new PromiseCache(AUDIO_WINDOW_CACHE_SIZE);
  #url;

  /** `metadata` is the response of get_metadata in _server.py. */
  constructor(metadata) {
    this.#url = `recordings/${metadata.index}`;
    this.index = metadata.index;
    this.path = metadata.path;
    this.prompt = metadata.prompt;
    this.headline = metadata.headline;
    this.reason = metadata.reason;
    this.error = metadata.error;
    if (this.error) return;

    this.storedMs = metadata.stored_ms;
    this.scoreCurve = metadata.curve;
    this.candidates = metadata.candidates.map(({ kind, time_map }) => ({
      kind,
      timeMap: new TimeMap(time_map),
    }));
    this.initialCandidate = this.candidates[metadata.initial_candidate_index];
    this.proposedDrifts = metadata.proposed_drifts;
    /** Null, or {files, other_clips} for a clip in a recorder's audio. */
    this.recorder = metadata.recorder;

    this.fps = metadata.fps;
    this.framesPerChunk = metadata.frames_per_chunk;
    this.sector = { halfAngle: metadata.half_angle, near: metadata.near };
    this.tipSide = metadata.tip_side;
    this.ultrasoundDuration = metadata.ultrasound_duration_s;
    this.audioDuration = metadata.audio_duration_s;
  }

  /** Return the recorder's file {name, start_s} that contains `time`, or else the first. */
  findRecorderFile(time) {
    const { files } = this.recorder;
    return files.findLast((file) => file.start_s <= time) ?? files[0];
  }

  /** Format an audio time. In a recorder's audio it is relative to the file that contains it. */
  formatAudioTime(time, decimalCount = 2) {
    if (this.recorder) {
      return formatClockTime(time - this.findRecorderFile(time).start_s, decimalCount);
    }
    if (this.audioDuration >= 60) return formatClockTime(time, decimalCount);
    return `${Number(time.toFixed(decimalCount))} s`;
  }

  /** Return the fractional frame index at `audioTime`, or NaN where frames were lost. */
  getFramePosition(timeMap, audioTime) {
    return timeMap.toUltrasoundTime(audioTime) * this.fps;
  }

  /**
   * Return the range of the audio that can be played: all of it, or that of a clip in a recorder's
   * audio. The bounds of the latter are whole seconds, so that most nudges do not change them.
   */
  getPlayableRange(timeMap) {
    if (!this.recorder) return { start: 0, end: this.audioDuration };
    const clip = timeMap.getRange(this.ultrasoundDuration);
    const latestStart = Math.max(this.audioDuration - 1, 0);
    const start = clamp(Math.floor(clip.start - CLIP_MARGIN_SECONDS), 0, latestStart);
    const end = clamp(Math.ceil(clip.end + CLIP_MARGIN_SECONDS), start + 1, this.audioDuration);
    return { start, end };
  }

  hasSingleAudioWindow(timeMap) {
    const { start, end } = this.getPlayableRange(timeMap);
    return end - start <= MAX_SINGLE_WINDOW_SECONDS;
  }

  /** Return the time range of the audio window that starts as close to `time` as possible. */
  getWindowRange(timeMap, time) {
    const playableRange = this.getPlayableRange(timeMap);
    if (this.hasSingleAudioWindow(timeMap)) return playableRange;
    const start = clamp(time, playableRange.start, playableRange.end - AUDIO_WINDOW_SECONDS);
    return { start, end: start + AUDIO_WINDOW_SECONDS };
  }

  /** Return the time range of the audio window that starts just before a segment. */
  getSegmentWindowRange(timeMap, segmentIndex) {
    const { start } = timeMap.getSegmentRange(segmentIndex, this.ultrasoundDuration);
    return this.getWindowRange(timeMap, start - CLIP_MARGIN_SECONDS);
  }

  /** Return the result of the library's `operation`, one of those in _editing_routes.py. */
  async editTimeMap(timeMap, operation, parameters) {
    const body = { time_map: timeMap, ...parameters };
    return new TimeMap(await sendRequest(`${this.#url}/edits/${operation}`, body));
  }

  /** Return {step, values}: the match from 0 to 1, or null, at multiples of an ultrasound time. */
  async loadMatchCurve(timeMap) {
    const response = await sendRequest(`${this.#url}/match`, { time_map: timeMap });
    return { step: response.step_s, values: response.match };
  }

  /** Return {start, end, samples, sampleRate, spectrogram} for a time range. */
  loadAudioWindow({ start, end }) {
    return this.#audioWindows.getOrLoad(`${start} ${end}`, async () => {
      const response = await sendRequest(`${this.#url}/audio?start_s=${start}&end_s=${end}`);
      const pcm = new Int16Array(decodeBase64(response.samples).buffer);
      const samples = new Float32Array(pcm).map((value) => value / 32768);
      const spectrogram = new Image();
      await new Promise((resolve) => {
        spectrogram.onload = resolve;
        spectrogram.src = response.spectrogram;
      });
      return {
        start,
        end,
        samples,
        sampleRate: response.sample_rate,
        spectrogram,
        samplesBySpeed: new Map(),
      };
    });
  }

  /** Return intervals {start, end, label}, where `label` is "speaker", "other" or "nobody". */
  async loadSpeakerActivity(timeMap, { start, end }) {
    const url = `${this.#url}/speaker-activity?start_s=${start}&end_s=${end}`;
    const intervals = await sendRequest(url, { time_map: timeMap });
    return intervals.map(([start, end, label]) => ({ start, end, label }));
  }

  /** Load the frames of a time range, one chunk at a time, until `shouldContinue` returns false. */
  async loadFrames(timeMap, range, shouldContinue = () => true) {
    for (const chunkIndex of this.#getChunkIndices(timeMap, range)) {
      await this.#loadFrameChunk(chunkIndex);
      if (!shouldContinue()) return;
    }
  }

  /**
   * Return the frame nearest to `position`: null if none exists, undefined if it is not loaded yet.
   */
  getFrame(position) {
    const index = Math.round(position);
    if (!this.#isFrameInRange(index)) return null;
    const chunk = this.#frameChunks.getLoaded(Math.floor(index / this.framesPerChunk));
    if (!chunk) return undefined;
    const indexInChunk = index % this.framesPerChunk;
    if (indexInChunk >= chunk.frameCount) return null;
    const { scanlineCount, sampleCount } = chunk;
    const pixelCount = scanlineCount * sampleCount;
    const pixels = chunk.pixels.subarray(
      indexInChunk * pixelCount,
      (indexInChunk + 1) * pixelCount,
    );
    return { index, chunk, scanlineCount, sampleCount, pixels, motion: chunk.motion[indexInChunk] };
  }

  /** The duration is approximate, so this accepts 0.5 s past it. It rejects NaN. */
  #isFrameInRange(index) {
    return index >= 0 && index <= (this.ultrasoundDuration + 0.5) * this.fps;
  }

  /** Return the indices of the frame chunks that a time range needs, in playback order. */
  #getChunkIndices(timeMap, { start, end }) {
    const chunkIndices = new Set();
    const timeStep = this.framesPerChunk / this.fps / 8;
    for (let time = start; time < end + timeStep; time += timeStep) {
      const frameIndex = Math.round(this.getFramePosition(timeMap, Math.min(time, end)));
      if (this.#isFrameInRange(frameIndex))
        chunkIndices.add(Math.floor(frameIndex / this.framesPerChunk));
    }
    return chunkIndices;
  }

  /** MediaReader.encode_frame_chunk defines the binary format. */
  #loadFrameChunk(chunkIndex) {
    return this.#frameChunks.getOrLoad(chunkIndex, async () => {
      const buffer = await sendRequest(`${this.#url}/frames/${chunkIndex}`);
      const [frameCount, scanlineCount, sampleCount] = new Uint32Array(buffer, 0, 3);
      const motion = new Float32Array(buffer, CHUNK_HEADER_BYTES, frameCount);
      const pixels = new Uint8Array(buffer, CHUNK_HEADER_BYTES + motion.byteLength);
      return { frameCount, scanlineCount, sampleCount, motion, pixels };
    });
  }
}
