# bubblewrap for the sandbox's tests, npm for one of them, and a Python that any user can run.

sandbox_packages=()
command -v bwrap >/dev/null || sandbox_packages+=(bubblewrap)
command -v npm >/dev/null || sandbox_packages+=(npm)
[ -x /usr/bin/python3 ] || sandbox_packages+=(python3)
if [ ${#sandbox_packages[@]} -gt 0 ]; then
    { apt-get update -qq && apt-get install -qq -y --no-install-recommends "${sandbox_packages[@]}"; } \
        >/dev/null || echo "Could not install ${sandbox_packages[*]}: some sandbox tests will skip."
fi
