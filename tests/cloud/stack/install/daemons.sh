# Unpack RabbitMQ, MariaDB and systemd-nspawn, with the dependencies that are missing on the host.
# Installing the packages would start a system-wide RabbitMQ and upgrade the host's systemd.
. "$(dirname "$0")/../env.sh"
mkdir -p debs/partial usr/{bin,sbin,lib}
ln -s usr/{bin,sbin,lib} .
apt-get install -y --download-only --reinstall --no-install-recommends \
  -o Dir::Cache::archives="$PWD/debs" -o Debug::NoLocking=true \
  rabbitmq-server mariadb-server-core mariadb-client-core systemd-container
for deb in debs/*.deb; do
  dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink
done
rm -r debs
