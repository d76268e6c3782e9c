"""The names of the values in `prosody`'s column `descriptors`, in their order."""

MFCC_COUNT = 13
NOTES = ("c", "c_sharp", "d", "d_sharp", "e", "f", "f_sharp", "g", "g_sharp", "a", "a_sharp", "b")
_SPECTRAL = ("centroid_hz", "bandwidth_hz", "rolloff_hz", "flatness", "onset_db")
_SPREAD = ("level_db", *_SPECTRAL, *(f"mfcc{index}" for index in range(MFCC_COUNT)))

# Each group opens with a flag. Where that is 0, the rest of the group is undefined and holds 0.
DESCRIPTORS = (
    "has_sound",
    "sound_share",
    "voiced_share",
    "voiced_runs_per_s",
    "level_db_max",
    *(f"{track}_{statistic}" for track in _SPREAD for statistic in ("mean", "std")),
    *(f"chroma_{note}" for note in NOTES),
    "has_pitch",
    "pitch_hz_p10",
    "pitch_hz_median",
    "pitch_hz_p90",
    "pitch_semitones_std",
    "pitch_semitones_per_s",
    "pitch_semitones_step",
    "aperiodicity_mean",
    "has_tempo",
    "tempo_bpm",
    "pulse_clarity",
)
