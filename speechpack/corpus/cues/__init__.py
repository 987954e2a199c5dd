"""Transcripts with times that lie beside one recording: subtitles, Whisper's JSON, and tables."""
