"""Says when speech starts and stops, as a sound comes in 32 ms at a time.

python stream_audio.py silero_vad.onnx recording.wav

This model hands its state back, to be given to the next run. With one that keeps its state inside, only the samples
are given, and each microphone has its own `session.stream()`.
"""

import sys
import wave

import numpy as np

import dunnock

RATE, CHUNK, CONTEXT = 16000, 512, 64

model, recording = sys.argv[1:]
session = dunnock.Session(model)
window = np.zeros((1, CONTEXT + CHUNK), np.float32)
state, speaking = np.zeros((2, 1, 128), np.float32), False

with wave.open(recording) as sound:
    if (sound.getframerate(), sound.getnchannels(), sound.getsampwidth()) != (RATE, 1, 2):
        sys.exit(f"{recording} must be 16-bit mono at {RATE} Hz")
    while len(chunk := np.frombuffer(sound.readframes(CHUNK), np.int16)) == CHUNK:
        window[0, :CONTEXT] = window[0, -CONTEXT:]
        window[0, CONTEXT:] = chunk / 32768
        chance, state = session.run({"input": window, "state": state, "sr": RATE}).values()
        if speaking != (chance.item() > 0.5):
            speaking = not speaking
            print(f"{sound.tell() / RATE:.2f} s: {'speech' if speaking else 'silence'}")
