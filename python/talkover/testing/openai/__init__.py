"""A simulator of OpenAI Realtime."""
