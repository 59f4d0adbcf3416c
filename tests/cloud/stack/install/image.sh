# Build the image that every server boots: the bootstrapped tree, configured like a cloud provider's image.
. "$(dirname "$0")/../env.sh"
cp -a "$BASE/bootstrap/tree/." .

# mmdebstrap leaves the host's hostname, resolver and apt settings in the tree.
rm -f etc/{hostname,resolv.conf} etc/apt/sources.list.d/* etc/apt/apt.conf.d/99mmdebstrap
rm -f etc/ssh/ssh_host_* etc/cloud/cloud.cfg.d/{00_debian,90_dpkg}.cfg
: >etc/machine-id
cp -r --no-preserve=mode "$STACK/image/." .

cp "$BASE/debian/key.gpg" etc/apt/trusted.gpg.d/mirror.gpg
echo "deb $MIRROR/debian bookworm main" >etc/apt/sources.list
cat >etc/pip.conf <<PIP
[global]
index-url = $MIRROR/simple/
trusted-host = $MIRROR_HOST
PIP

for unit in console-getty.service e2scrub_all.timer e2scrub_reap.service fstrim.timer \
  systemd-{networkd,resolved,timesyncd}.service; do
  ln -sf /dev/null "etc/systemd/system/$unit"
done
