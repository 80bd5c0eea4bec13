"""The engine that runs inside vLLM, and the wire format that it shares with the plugin."""
