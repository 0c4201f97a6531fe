"""`--provider local`: a GGUF model that hintloop fetches and serves itself."""
