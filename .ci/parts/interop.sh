# Puts the acpx client and the reference MCP server on PATH. Both need Node 20 or later.

interop_prefix="${XDG_CACHE_HOME:-$HOME/.cache}/hintloop-interop"

install_interop() {
    mkdir -p "$interop_prefix"
    if ! command -v npm >/dev/null || ! node -e 'process.exit(+(parseInt(process.versions.node) < 20))'; then
        [ -x "$interop_prefix/node/bin/node" ] || micromamba create --yes --quiet \
            --prefix "$interop_prefix/node" --channel conda-forge 'nodejs=22' || return
        export PATH="$interop_prefix/node/bin:$PATH"
    fi
    # Pinned, or npm quietly picks a much older acpx under Node 20.
    npm install --silent --prefix "$interop_prefix" \
        acpx@0.19.1 @modelcontextprotocol/server-everything@2026.8.31
}

if install_interop; then
    export PATH="$PATH:$interop_prefix/node_modules/.bin"
else
    echo "acpx and the reference MCP server could not be installed: their tests will skip."
fi
