# Build the mirror's apt repository, and sign it with a temporary key that is deleted on exit.
. "$(dirname "$0")/../env.sh"
architecture=$(dpkg --print-architecture)
dist=dists/bookworm
mkdir -p pool "$dist/main/binary-$architecture"
for deb in "$BASE"/bootstrap/debs/*.deb; do
  name=${deb##*/}
  ln "$deb" "pool/${name/_*%3a/_}" # the archive's file names have no epoch
done
apt-ftparchive packages pool >"$dist/main/binary-$architecture/Packages"
option_prefix=APT::FTPArchive::Release
apt-ftparchive -o $option_prefix::Suite=bookworm -o $option_prefix::Codename=bookworm \
  -o $option_prefix::Components=main -o $option_prefix::Architectures="$architecture" release "$dist" >Release
mv Release "$dist"

GNUPGHOME=$(mktemp -d)
export GNUPGHOME
trap 'gpgconf --kill gpg-agent; rm -rf "$GNUPGHOME"' EXIT
gpg --batch --passphrase '' --quick-generate-key 'sparksweep test mirror' ed25519 sign never
gpg --batch --clearsign --output "$dist/InRelease" "$dist/Release"
gpg --export >key.gpg
