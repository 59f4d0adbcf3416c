---
common_is_master: "{{ inventory_hostname == 'master' }}"
common_master_address: "{{ hostvars['master'].common_address }}"
common_java_version: "{{ 17 if ansible_facts.distribution_release in ['bookworm', 'jammy'] else 21 }}"
common_java_home: >-
  /usr/lib/jvm/java-{{ common_java_version }}-openjdk-{{
  {'x86_64': 'amd64', 'aarch64': 'arm64'}[ansible_facts.architecture] }}
common_venv_dir: "{{ common_software_dir }}/python"
common_spark_dir: "{{ common_software_dir }}/spark"
# Lists the packages that were not installed before. The removal role uninstalls only these.
common_added_packages_file: "{{ common_settings_dir }}/added-packages"
common_apt_periodic_file: /etc/apt/apt.conf.d/99sparksweep
common_needrestart_file: /etc/needrestart/conf.d/sparksweep.conf
common_hosts_marker: "# {mark} sparksweep"
