"use strict";
// A time map from the server. The page only converts times with it; the library makes every edit.

/** Audio times are in seconds on the audio source's clock, and a time range is {start, end}. */
class TimeMap {
  /** `fields` is the result of encode_time_map in _time_maps.py. */
  constructor({ offset_ms, drift, breaks, segments }) {
    this.offsetMs = offset_ms;
    this.drift = drift;
    this.breaks = breaks.map(([time, jumpMs]) => ({ time, jumpMs }));
    this.segments = segments.map(([start, end, shift]) => ({ start, end, shift }));
  }

  toJSON() {
    const breaks = this.breaks.map(({ time, jumpMs }) => [time, jumpMs]);
    return { offset_ms: this.offsetMs, drift: this.drift, breaks };
  }

  equals(other) {
    return JSON.stringify(this) === JSON.stringify(other);
  }

  /** Return the index of the segment that plays at `audioTime`, or -1 where frames were lost. */
  findSegmentIndex(audioTime) {
    return this.segments.findLastIndex(({ start, end }, index) => {
      const ultrasoundTime = this.toUltrasoundTime(audioTime, index);
      return ultrasoundTime >= start && ultrasoundTime < end;
    });
  }

  /** Return the index of the segment that plays at `audioTime`, or else the one before the gap. */
  findPrecedingSegmentIndex(audioTime) {
    return this.segments.findLastIndex(
      ({ start }, index) => this.toUltrasoundTime(audioTime, index) >= start,
    );
  }

  /** Convert with the offset of one segment. By default the result is NaN where frames were lost. */
  toUltrasoundTime(audioTime, segmentIndex = this.findSegmentIndex(audioTime)) {
    if (segmentIndex < 0) return NaN;
    return (audioTime - this.segments[segmentIndex].shift) / (1 + this.drift);
  }

  toAudioTime(ultrasoundTime, segmentIndex) {
    return this.segments[segmentIndex].shift + (1 + this.drift) * ultrasoundTime;
  }

  /** Return the audio range of a segment of an ultrasound that lasts `duration`. */
  getSegmentRange(segmentIndex, duration) {
    const { start, end } = this.segments[segmentIndex];
    return {
      start: this.toAudioTime(clamp(start, 0, duration), segmentIndex),
      end: this.toAudioTime(clamp(end, 0, duration), segmentIndex),
    };
  }

  /** Return the audio range of all frames. */
  getRange(duration) {
    const { start } = this.getSegmentRange(0, duration);
    const { end } = this.getSegmentRange(this.breaks.length, duration);
    return { start, end: Math.max(start, end) };
  }

  /** Return the audio range between the two segments of a break. It is empty if audio was lost. */
  getBreakRange(breakIndex) {
    return {
      start: this.toAudioTime(this.segments[breakIndex].end, breakIndex),
      end: this.toAudioTime(this.segments[breakIndex + 1].start, breakIndex + 1),
    };
  }
}
