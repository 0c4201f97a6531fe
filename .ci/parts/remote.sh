# sshd and podman for the tests of remote workspaces. The tests start their own server and image.

remote_packages=()
[ -x /usr/sbin/sshd ] || remote_packages+=(openssh-server)
[ -x /usr/bin/python3 ] || remote_packages+=(python3)
[ -x /usr/bin/git ] || remote_packages+=(git)
command -v podman >/dev/null || remote_packages+=(podman)
command -v runc >/dev/null || remote_packages+=(runc)
if [ ${#remote_packages[@]} -gt 0 ]; then
    {
        apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
            apt-get install -qq -y --no-install-recommends "${remote_packages[@]}"
    } >/dev/null || echo "Could not install ${remote_packages[*]}: some remote tests will skip."
fi
