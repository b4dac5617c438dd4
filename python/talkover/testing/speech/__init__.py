"""Simulators of Doubao's ASR, TTS, Realtime Dialogue and AST services."""
