#!/usr/bin/env bash
# Turns a spare Ubuntu 24.04 machine into a one-node OpenStack cloud for the smoke test.
set -euo pipefail

BRANCH=stable/2026.1
DEST=/opt/stack # DevStack hard-codes this path.
CHECKOUT=$DEST/devstack
PASSWORDS=$CHECKOUT/.localrc.password
FLOATING_RANGE=172.24.4.0/24
IMAGE_SITE=https://cloud-images.ubuntu.com/releases/noble/release
IMAGE=ubuntu-24.04-server-cloudimg-amd64.img
SCRIPT_DIRECTORY=$(dirname "$(realpath "$0")")

exit_with_error() {
  echo "setup.sh: $*" >&2
  exit 1
}

get_memory_mb() {
  free --mebi | awk '/^Mem:/ {print $2}'
}

check_machine() {
  grep -qx VERSION_CODENAME=noble /etc/os-release || exit_with_error "This needs Ubuntu 24.04."
  [[ $(uname -m) == x86_64 ]] || exit_with_error "This needs an x86-64 machine."
  ((EUID != 0)) || exit_with_error "DevStack does not run as root. Run this as a user who may use sudo."
  [[ -z ${VIRTUAL_ENV:-} ]] || exit_with_error "DevStack does not run in a Python virtual environment. Deactivate it."
  [[ ! -e ~/.no-devstack ]] || exit_with_error "$HOME/.no-devstack marks this machine as not for DevStack."
  [[ -e /dev/kvm ]] || exit_with_error "/dev/kvm is missing. Turn on virtualisation, or nested virtualisation in a VM."
  (($(get_memory_mb) >= 15000)) || exit_with_error "Five guests need a machine with 16 GB of memory."
  # On a second attempt the database and the used disk space are from the first.
  if [[ ! -d $CHECKOUT ]]; then
    [[ ! -e /var/lib/mysql ]] || exit_with_error "/var/lib/mysql exists, and DevStack needs a MySQL of its own."
    (($(df --block-size=1G --output=avail /opt | tail -n 1) >= 45)) || exit_with_error "This needs 45 GB free in /opt."
  fi
}

find_addresses() {
  # Any outside address selects the default route, and nothing is sent to it.
  HOST_IP=$(ip -4 route get 192.0.2.1 | grep -oP 'src \K\S+') || exit_with_error "This machine has no IPv4 default route."
  # The host's own upstream servers, because many networks block public ones.
  if [[ -z ${GUEST_DNS:-} ]]; then
    GUEST_DNS=$(grep -oP '^nameserver\s+\K(?!127\.)[0-9.]+$' /run/systemd/resolve/resolv.conf | paste -sd,) ||
      exit_with_error "Found no DNS server for the guests. Set GUEST_DNS=a.b.c.d."
  fi
  [[ $GUEST_DNS =~ ^[0-9.]+(,[0-9.]+)*$ ]] || exit_with_error "GUEST_DNS must be IPv4 addresses with commas between them."
}

confirm_installation() {
  cat >&2 <<'WARNING'
DevStack takes over this machine, and only reinstalling Ubuntu undoes it. It changes packages,
networking and the firewall, gives you sudo without a password, and opens services to the network,
some without authentication. Use a machine that you can wipe, on a network that you trust.
WARNING
  [[ ${1:-} == --yes ]] && return
  read -rp "Type yes to continue: " answer || true
  [[ $answer == yes ]] || exit_with_error "Nothing was changed."
}

download_sources() {
  sudo apt-get update
  sudo apt-get install --yes curl git iptables openssl
  sudo install -d -m 755 -o "$(id -u)" -g "$(id -g)" "$DEST"
  [[ -d $CHECKOUT ]] || git clone --branch "$BRANCH" https://github.com/openstack/devstack "$CHECKOUT"
  cd "$DEST"
  curl --fail --location --no-progress-meter --retry 5 --remote-name-all "$IMAGE_SITE/SHA256SUMS" "$IMAGE_SITE/$IMAGE"
  awk -v name="*$IMAGE" '$2 == name' SHA256SUMS | sha256sum --check --strict ||
    exit_with_error "$IMAGE does not match Ubuntu's SHA256SUMS."
}

# On 16 GB, OpenStack and five busy guests together need slightly more memory than is available.
add_swap() {
  local file=$DEST/swap
  if (($(get_memory_mb) < 24000)) && ! grep -q "^$file " /proc/swaps; then
    sudo install -m 600 /dev/null "$file"
    sudo fallocate --length 8G "$file"
    sudo mkswap "$file"
    sudo swapon "$file"
  fi
}

write_configuration() {
  # A second attempt keeps the passwords, because MySQL already uses them.
  if [[ ! -s $PASSWORDS ]]; then
    install -m 600 /dev/null "$PASSWORDS"
    for name in ADMIN DATABASE RABBIT SERVICE; do
      echo "${name}_PASSWORD=$(openssl rand -hex 10)"
    done >"$PASSWORDS"
  fi
  # stack.sh traces its commands, passwords included.
  if [[ -n ${GITHUB_ACTIONS:-} ]]; then
    sed 's/.*=/::add-mask::/' "$PASSWORDS"
  fi
  sed -e "s|@HOST_IP@|$HOST_IP|; s|@FLOATING_RANGE@|$FLOATING_RANGE|; s|@GUEST_DNS@|$GUEST_DNS|" \
    "$SCRIPT_DIRECTORY/local.conf" >"$CHECKOUT/local.conf"
}

# DevStack turns on forwarding and NAT, but Docker and ufw set the FORWARD policy to DROP.
allow_guest_forwarding() {
  sudo iptables --insert FORWARD --source "$FLOATING_RANGE" --jump ACCEPT
  sudo iptables --insert FORWARD --destination "$FLOATING_RANGE" \
    --match conntrack --ctstate ESTABLISHED,RELATED --jump ACCEPT
}

add_image_and_flavor() {
  openstack --os-cloud devstack-admin image create ubuntu-24.04 --public --file "$DEST/$IMAGE" \
    --disk-format qcow2 --container-format bare --property os_distro=ubuntu --property os_version=24.04
  # Five fit in 16 GB, and each keeps over 2 GB after its kernel's share.
  openstack --os-cloud devstack-admin flavor create smoke --vcpus 2 --ram 2560 --disk 20
}

[[ $* == "" || $* == --yes ]] || exit_with_error "Usage: [GUEST_DNS=a.b.c.d] setup.sh [--yes]"
check_machine
find_addresses
confirm_installation "$@"
download_sources
add_swap
write_configuration
(cd "$CHECKOUT" && ./stack.sh)
allow_guest_forwarding
add_image_and_flavor
echo "The cloud is ready. Test it with: make smoke CLOUD=devstack SETTINGS='{flavor: smoke}'"
