"""Clients of OpenAI's protocols, for any server that speaks them."""
