---
software_requirements: "{{ lookup('ansible.builtin.file', 'requirements.txt') }}"
software_spark_pin: "{{ lookup('ansible.builtin.file', 'spark.txt') }}"

# Each installation step writes a stamp file with the hash of its inputs last, so an interrupted step is repeated.
software_python_stamp: >-
  {{ common_venv_dir }}/made-from-{{ (software_python ~ software_python_version ~ software_requirements) | hash('sha256') }}
software_spark_stamp: "{{ common_spark_dir }}/made-from-{{ software_spark_pin | hash('sha256') }}"

# Takes a lock, because a step of a killed play may still be running.
software_script_preamble: |
  set -eu
  umask 022
  mkdir -p {{ common_software_dir }}
  exec 9< {{ common_software_dir }}
  flock --wait 3600 9
  export TMPDIR={{ common_software_dir }}/scratch
  rm -rf "$TMPDIR"
  mkdir "$TMPDIR"
  trap 'rm -rf "$TMPDIR"' EXIT
software_pip_command: >-
  timeout 3600 {{ common_venv_dir }}/bin/python -m pip --quiet --no-input --no-cache-dir --disable-pip-version-check
