# Installs tmux, the real terminal in which the REPL is tested.

if ! command -v tmux >/dev/null; then
    (apt-get update -qq && apt-get install -y -qq tmux) >/dev/null ||
        echo "tmux could not be installed: the REPL's terminal tests will skip."
fi
