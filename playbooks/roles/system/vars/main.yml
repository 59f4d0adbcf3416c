---
system_packages: >-
  {{ ['openjdk-' ~ common_java_version ~ '-jre-headless', 'libopenblas0-pthread', 'rsync', 'python3-apt']
     + ([system_python | basename ~ '-venv'] if system_python is match('/usr/bin/python3') else []) }}
system_apt_suites: "{{ ['', '-updates', '-security'] if ansible_facts.distribution == 'Ubuntu' else [''] }}"
system_apt_components: "{{ 'main universe' if ansible_facts.distribution == 'Ubuntu' else 'main' }}"
system_apt_environment: "{{ {'APT_CONFIG': common_settings_dir ~ '/apt.conf'} if system_apt_mirror else {} }}"
