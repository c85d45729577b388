import numpy as np

from sklearn_ultrasync import Utterance
from sklearn_ultrasync.alignment import Break, TimeMap
from sklearn_ultrasync.gestures import find_attempts
from sklearn_ultrasync.io import Interval
from tests.gestures.helpers import SAMPLE_RATE_HZ, requires_pocketsphinx
from tests.helpers import get_spoken_phones


def get_fields(attempts, *names):
    return [[getattr(attempt, name) for name in names] for attempt in attempts]


def test_gesture_depends_on_the_frames_and_not_the_target(bundled_classifier, simulated):
    fronted_attempts = []
    for utterance in simulated[:6]:
        t_phones = [phone for phone in get_spoken_phones(utterance) if phone.label == "t"]
        k_phones = [phone._replace(label="k") for phone in t_phones]
        t_attempts = find_attempts(bundled_classifier, utterance, phones=t_phones)
        k_attempts = find_attempts(bundled_classifier, utterance, phones=k_phones)
        names = ("start_s", "end_s", "gesture")
        assert get_fields(k_attempts, *names) == get_fields(t_attempts, *names)
        fronted_attempts += k_attempts
    results = get_fields(fronted_attempts, "target", "gesture")
    assert len(results) > 5
    assert results.count(["K", "alveolar"]) > 0.8 * len(results)


def test_frames_are_selected_through_the_time_map(bundled_classifier, simulated):
    utterance = simulated[1]
    phones = get_spoken_phones(utterance)
    expected = find_attempts(bundled_classifier, utterance, phones=phones)
    delay_s = 2.0
    delayed = [Interval(start + delay_s, end + delay_s, label) for start, end, label in phones]
    time_map = TimeMap(utterance.offset_ms - 500, breaks=(Break(-0.2, 500 + 1000 * delay_s),))
    actual = find_attempts(bundled_classifier, utterance, phones=delayed, time_map=time_map)
    assert get_fields(actual, "gesture", "frame") == get_fields(expected, "gesture", "frame")
    assert len(actual) > 2


def test_attempt_without_frames_is_omitted(bundled_classifier, simulated):
    assert find_attempts(bundled_classifier, simulated[1], phones=[Interval(90, 90.1, "K")]) == []


@requires_pocketsphinx
def test_therapist_turn_is_omitted(bundled_classifier, rainbow_utterance):
    fps = rainbow_utterance.fps
    frames = rainbow_utterance.read_frames()
    speech_frame_count = round(1.4 * fps)
    pause_frames = np.repeat(frames[speech_frame_count][None], round(0.5 * fps), axis=0)
    turn_frames = np.concatenate([frames[:speech_frame_count], pause_frames])
    turn_audio = np.zeros(round(len(turn_frames) / fps * SAMPLE_RATE_HZ), np.float32)
    speech_sample_count = 30800
    turn_audio[:speech_sample_count] = rainbow_utterance.read_audio()[:speech_sample_count]
    # The prompt is spoken three times, and the imaged tongue is static in the first turn.
    static_frames = np.repeat(frames[:1], len(turn_frames), axis=0)
    drill = Utterance.from_arrays(
        np.concatenate([static_frames, turn_frames, turn_frames]),
        fps,
        np.tile(turn_audio, 3),
        SAMPLE_RATE_HZ,
        offset_ms=0,
        prompt="these take the shape",
    )
    attempts = find_attempts(bundled_classifier, drill, "K")
    assert [int(attempt.start_s * fps // len(turn_frames)) for attempt in attempts] == [1, 2]
    assert {attempt.gesture for attempt in attempts} == {"velar"}
