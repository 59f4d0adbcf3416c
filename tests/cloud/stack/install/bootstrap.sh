# Build a minimal Debian root filesystem, like a cloud image's, and download the roles' packages to debs/.
. "$(dirname "$0")/../env.sh"
# libnss-myhostname replaces Ubuntu's systemd-resolved, through which a host resolves its own hostname.
image_packages=systemd,systemd-sysv,dbus,openssh-server,sudo,python3,python3-apt,ca-certificates
image_packages+=,unattended-upgrades,cloud-init,iproute2,procps,libnss-myhostname
mirror_packages="default-jre-headless libopenblas0-pthread python3-venv python3.11-venv rsync"

# The hook resolves dependencies against the new tree and its package lists, so the versions are consistent.
# The mount namespace prevents an interrupted run from leaving /proc and /dev mounted in the tree.
mkdir -p debs/partial
unshare --mount mmdebstrap --mode=root --variant=apt --include="$image_packages" \
  --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*/*' \
  --aptopt="$(apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date Acquire::http Acquire::https)" \
  --customize-hook="APT_CONFIG=\$MMDEBSTRAP_APT_CONFIG apt-get install -y --download-only \
    -o Dir::Cache::archives='$PWD/debs' $mirror_packages" \
  bookworm tree "$BASE/tools/sources.list"
