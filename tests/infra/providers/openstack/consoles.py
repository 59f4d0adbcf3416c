"""Console logs as Ubuntu's cloud images write them."""

from base64 import b64encode
from hashlib import sha256

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

BEGIN = "-----BEGIN SSH HOST KEY KEYS-----"
END = "-----END SSH HOST KEY KEYS-----"
FIRMWARE = """\
SeaBIOS (version 1.16.3-debian-1.16.3-2)
Booting from Hard Disk...
"""
BOOTING = """\
[    0.000000] Linux version 6.8.0-51-generic (buildd@lcy02-amd64-091) #52-Ubuntu SMP PREEMPT_DYNAMIC
[    9.412207] cloud-init[612]: Cloud-init v. 24.4-0ubuntu1~24.04.2 running 'init' at Mon, 06 Jan 2025
[  OK  ] Started ssh.service - OpenBSD Secure Shell server.
"""
FINGERPRINTS = """\
<14>Jan  6 10:00:21 cloud-init: -----BEGIN SSH HOST KEY FINGERPRINTS-----
<14>Jan  6 10:00:21 cloud-init: 256 SHA256:0mN1yGc2v0yQm3kqkq9qTqkN5w8 root@paper-master (ED25519)
<14>Jan  6 10:00:21 cloud-init: -----END SSH HOST KEY FINGERPRINTS-----
"""
FINISHED = (
    "[   21.730112] cloud-init[988]: Cloud-init v. 24.4-0ubuntu1~24.04.2 finished at Mon, 06 Jan 2025 "
    "10:00:21 +0000. Datasource DataSourceOpenStackLocal [net,ver=2].  Up 21.72 seconds\n"
)


def _format_public_key(key_type, *fields):
    blob = b"".join(len(field).to_bytes(4) + field for field in (key_type.encode(), *fields))
    return f"{key_type} {b64encode(blob).decode()}"


def generate_host_key(seed):
    return _format_public_key("ssh-ed25519", sha256(seed.encode()).digest())


_ECDSA_PUBLIC_KEY = ec.derive_private_key(7, ec.SECP256R1()).public_key()
ECDSA = _ECDSA_PUBLIC_KEY.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
RSA = _format_public_key("ssh-rsa", b"\1\0\1", b"\0" + bytes(range(128, 256)) * 3)


def format_key_block(*keys):
    return "".join(f"{line}\n" for line in [BEGIN, *(f"{key} root@paper-master" for key in keys), END])


def format_boot_log(*keys):
    return BOOTING + FINGERPRINTS + format_key_block(*keys) + FINISHED
