"""SSH connections, host keys and OpenSSH configuration."""
