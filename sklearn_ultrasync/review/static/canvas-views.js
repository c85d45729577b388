"use strict";
// The scan-converted ultrasound frame, and the spectrogram of the audio window.

const FAN_HEIGHT_PX = 400;
const FAN_MARGIN_PX = 4;
/** The quantile of the echo intensities that is shown as white. */
const WHITE_QUANTILE = 0.998;
const GAIN_SAMPLE_COUNT = 5000;
/** A prime stride spreads the samples over all scanlines and depths. */
const GAIN_SAMPLE_STRIDE = 7919;
const AXIS_HEIGHT_PX = 17;
const TICK_INTERVALS_SECONDS = [0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, Infinity];
const MAX_TICK_COUNT = 14;
const SPEAKER_BAR_HEIGHT_PX = 7;

function getCssColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** Return the horizontal position of a pointer event in `element`, from 0 to 1. */
function getPointerFraction(element, event) {
  const { left, width } = element.getBoundingClientRect();
  return clamp((event.clientX - left) / width, 0, 1);
}

/** Draw ticks for the time range {start, end} under a plot of the given size. */
function drawTimeAxis(context, recording, { start, end }, width, plotHeight) {
  const interval = TICK_INTERVALS_SECONDS.find((each) => (end - start) / each <= MAX_TICK_COUNT);
  context.fillStyle = getCssColour("soft");
  context.font = "12px system-ui";
  for (let time = Math.ceil(start / interval) * interval; time < end; time += interval) {
    const x = (width * (time - start)) / (end - start);
    const label = recording.formatAudioTime(time, interval < 1 ? 2 : 0);
    context.fillRect(x, plotHeight, 1, 5);
    if (x + 4 + context.measureText(label).width < width) {
      context.fillText(label, x + 4, plotHeight + 13);
    }
  }
}

/** Return the opaque grey RGBA value for each echo intensity, with a gain that suits `pixels`. */
function makePalette(pixels) {
  const sample = Uint8Array.from(
    { length: GAIN_SAMPLE_COUNT },
    (_, i) => pixels[(i * GAIN_SAMPLE_STRIDE) % pixels.length],
  );
  const gain = 255 / Math.max(computeQuantile(sample, WHITE_QUANTILE), 64);
  return Uint32Array.from({ length: 256 }, (_, intensity) => {
    const grey = Math.min(255, Math.round(gain * intensity));
    return 0xff000000 + 0x010101 * grey;
  });
}

/** Draws frames as a fan, by bilinear scan conversion in 8-bit fixed-point arithmetic. */
class FanView {
  #canvas;
  #context;
  #imageData;
  #lookupTable;
  #geometryKey = "";
  #frameKey = "";
  #palettes = new WeakMap();

  constructor(canvas) {
    this.#canvas = canvas;
    this.#context = canvas.getContext("2d");
  }

  clear() {
    if (!this.#frameKey) return;
    this.#frameKey = "";
    this.#context.clearRect(0, 0, this.#canvas.width, this.#canvas.height);
  }

  /** Draw a result of Recording.getFrame. A missing frame clears the canvas. */
  draw(recording, frame) {
    if (!frame) return this.clear();
    const frameKey = `${recording.index} ${frame.index}`;
    if (frameKey === this.#frameKey) return;
    this.#frameKey = frameKey;
    this.#updateLookupTable(recording.sector, frame);
    if (!this.#palettes.has(recording))
      this.#palettes.set(recording, makePalette(frame.chunk.pixels));

    const palette = this.#palettes.get(recording);
    const { pixels, sampleCount } = frame;
    const { sourceIndices, scanlineWeights, sampleWeights } = this.#lookupTable;
    const output = new Uint32Array(this.#imageData.data.buffer);
    for (let i = 0; i < output.length; i++) {
      const leftIndex = sourceIndices[i];
      if (leftIndex < 0) continue;
      const rightIndex = leftIndex + sampleCount;
      const sampleWeight = sampleWeights[i];
      const left = pixels[leftIndex] * (256 - sampleWeight) + pixels[leftIndex + 1] * sampleWeight;
      const right =
        pixels[rightIndex] * (256 - sampleWeight) + pixels[rightIndex + 1] * sampleWeight;
      const intensity = (left * (256 - scanlineWeights[i]) + right * scanlineWeights[i]) >> 16;
      output[i] = palette[intensity];
    }
    this.#context.putImageData(this.#imageData, 0, 0);
  }

  /** Compute each canvas pixel's first source sample (-1 outside the fan) and its two weights. */
  #updateLookupTable({ halfAngle, near }, { scanlineCount, sampleCount }) {
    const geometryKey = [halfAngle, near, scanlineCount, sampleCount].join();
    if (geometryKey === this.#geometryKey) return;
    this.#geometryKey = geometryKey;

    const outerRadius = (FAN_HEIGHT_PX - 2 * FAN_MARGIN_PX) / (1 - near * Math.cos(halfAngle));
    const width = 2 * Math.round(outerRadius * Math.sin(halfAngle) + FAN_MARGIN_PX);
    this.#canvas.width = width;
    this.#canvas.height = FAN_HEIGHT_PX;
    this.#imageData = this.#context.createImageData(width, FAN_HEIGHT_PX);

    const pixelCount = width * FAN_HEIGHT_PX;
    const sourceIndices = new Int32Array(pixelCount).fill(-1);
    const scanlineWeights = new Uint8Array(pixelCount);
    const sampleWeights = new Uint8Array(pixelCount);
    for (let i = 0; i < pixelCount; i++) {
      // The origin is the fan's apex, and y points up.
      const x = (i % width) - width / 2;
      const y = outerRadius + FAN_MARGIN_PX - Math.floor(i / width);
      const relativeRadius = Math.sqrt(x * x + y * y) / outerRadius;
      const scanline = ((Math.atan2(x, y) / halfAngle + 1) / 2) * (scanlineCount - 1);
      const sample = ((relativeRadius - near) / (1 - near)) * (sampleCount - 1);
      if (scanline < 0 || scanline >= scanlineCount - 1) continue;
      if (sample < 0 || sample >= sampleCount - 1) continue;
      sourceIndices[i] = Math.floor(scanline) * sampleCount + Math.floor(sample);
      scanlineWeights[i] = 256 * (scanline % 1);
      sampleWeights[i] = 256 * (sample % 1);
    }
    this.#lookupTable = { sourceIndices, scanlineWeights, sampleWeights };
  }
}

/**
 * Draws an audio window's spectrogram, speaker activity and tongue motion, the loop and the
 * playhead.
 */
class SpectrogramView {
  #canvas;
  /** An offscreen canvas with everything that is constant during playback. */
  #background = document.createElement("canvas");
  #audioWindow = null;
  #width = 0;
  #plotHeight = 0;
  #playheadKey = "";

  constructor(canvas) {
    this.#canvas = canvas;
  }

  /** Return the audio time under a pointer event. */
  getTimeAtPointer(event) {
    const { start, end } = this.#audioWindow;
    return start + (end - start) * getPointerFraction(this.#canvas, event);
  }

  /** Redraw the background, which the next call of `drawPlayhead` displays. */
  drawBackground(recording, audioWindow, candidate, speakerActivity) {
    const { clientWidth, clientHeight } = this.#canvas;
    this.#playheadKey = "";
    this.#audioWindow = audioWindow;
    this.#width = clientWidth;
    this.#plotHeight = clientHeight - AXIS_HEIGHT_PX;
    for (const canvas of [this.#canvas, this.#background]) {
      canvas.width = clientWidth * devicePixelRatio;
      canvas.height = clientHeight * devicePixelRatio;
    }
    if (!audioWindow || !this.#width) return;
    const context = this.#background.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.drawImage(audioWindow.spectrogram, 0, 0, this.#width, this.#plotHeight);
    this.#drawSpeakerActivity(context, speakerActivity);
    this.#drawMotion(context, recording, candidate);
    this.#drawBreaks(context, candidate.timeMap);
    context.strokeStyle = getCssColour("rule");
    context.lineWidth = 1;
    context.strokeRect(0.5, 0.5, this.#width - 1, this.#plotHeight - 1);
    drawTimeAxis(context, recording, audioWindow, this.#width, this.#plotHeight);
  }

  /** Display the background, shade the time outside `loop`, and mark `time`. */
  drawPlayhead(time, loop) {
    const playheadKey = [time, loop.start, loop.end].join();
    if (!this.#audioWindow || !this.#width || playheadKey === this.#playheadKey) return;
    this.#playheadKey = playheadKey;
    const context = this.#canvas.getContext("2d");
    context.reset();
    context.drawImage(this.#background, 0, 0);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.fillStyle = "#57606a38";
    context.fillRect(0, 0, this.#getX(loop.start), this.#plotHeight);
    context.fillRect(this.#getX(loop.end), 0, this.#width, this.#plotHeight);
    context.fillStyle = "#d1242f";
    context.fillRect(this.#getX(time) - 1, 0, 2, this.#plotHeight);
  }

  #getX(time) {
    const { start, end } = this.#audioWindow;
    return (this.#width * (time - start)) / (end - start);
  }

  #drawSpeakerActivity(context, intervals) {
    for (const { start, end, label } of intervals) {
      if (label === "nobody") continue;
      context.fillStyle = getCssColour(label);
      context.fillRect(
        this.#getX(start),
        0,
        this.#getX(end) - this.#getX(start),
        SPEAKER_BAR_HEIGHT_PX,
      );
    }
  }

  /** Return the motion at each pixel column, or NaN where a frame is missing or not loaded. */
  #interpolateMotion(recording, timeMap) {
    const { start, end } = this.#audioWindow;
    return Float32Array.from({ length: this.#width }, (_, x) => {
      const position = recording.getFramePosition(
        timeMap,
        start + ((end - start) * x) / this.#width,
      );
      const previous = recording.getFrame(Math.floor(position))?.motion ?? NaN;
      const next = recording.getFrame(Math.ceil(position))?.motion ?? NaN;
      return previous + (next - previous) * (position % 1);
    });
  }

  #drawMotion(context, recording, candidate) {
    const motion = this.#interpolateMotion(recording, candidate.timeMap);
    const validMotion = motion.filter((value) => !Number.isNaN(value));
    const minMotion = computeQuantile(validMotion, 0);
    const motionRange = Math.max(computeQuantile(validMotion, 0.99) - minMotion, 1e-6);
    const baseline = this.#plotHeight - 3;
    const maxAmplitude = this.#plotHeight - SPEAKER_BAR_HEIGHT_PX - 8;

    const path = new Path2D();
    for (const [x, value] of motion.entries()) {
      if (Number.isNaN(value)) continue;
      const y = baseline - maxAmplitude * Math.min((value - minMotion) / motionRange, 1);
      if (Number.isNaN(motion[x - 1])) path.moveTo(x, y);
      else path.lineTo(x, y);
    }
    // A white outline keeps the line visible over dark regions of the spectrogram.
    context.lineJoin = "round";
    context.strokeStyle = "#ffffffcc";
    context.lineWidth = 5;
    context.stroke(path);
    context.strokeStyle = getCssColour(candidate.kind);
    context.lineWidth = 2.5;
    context.stroke(path);
  }

  #drawBreaks(context, timeMap) {
    for (const breakIndex of timeMap.breaks.keys()) {
      const { start, end } = timeMap.getBreakRange(breakIndex);
      const x = this.#getX(start);
      context.fillStyle = "#1b1f2322";
      context.fillRect(x, 0, this.#getX(end) - x, this.#plotHeight);
      context.fillStyle = getCssColour("ink");
      context.fillRect(x - 0.5, 0, 1, this.#plotHeight);
    }
  }
}
